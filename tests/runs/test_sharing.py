"""Bundled runs, the Hub, model cards and notebooks."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from PIL import Image
from samples import shapes, train_tiny

import partwhole as pw
from partwhole.cli import main
from partwhole.datasets.named import NAMED
from partwhole.runs.locating import BUNDLED


@pytest.fixture(scope="module")
def digits():
    return [item for item in NAMED["mnist-mini"]() if item.split == "test"][::10]


def test_the_bundled_runs_are_small_and_hold_no_paths():
    assert pw.info()["runs"] == ["capsnet-mnist", "finder-digits", "scae-mnist"]
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 11_000_000
    assert {pw.load(name).record.location for name in pw.info()["runs"]} == {"mnist"}


def test_the_bundled_finder_reads_turned_digits_on_a_page(digits):
    page, run = Image.new("L", (1000, 1000)), pw.load("finder-digits")
    for at, item in enumerate(digits):
        digit = Image.fromarray(item.content).resize((56, 56), Image.BICUBIC)
        page.paste(digit.rotate(37 * at, Image.BILINEAR), (at % 10 * 100, at // 10 * 100))
    found = run.find(page.point(lambda shade: 230 - 0.8 * shade), scales=(1.6, 2.5))[0]["objects"]
    read = {int(o["y"] // 100 * 10 + o["x"] // 100): o["label"] for o in found}
    assert len(found) <= 101
    assert sum(read.get(at) == item.label for at, item in enumerate(digits)) >= 94


def test_the_bundled_classifier_reads_digits(digits, capsys):
    Image.fromarray(digits[0].content).save("digit.png")
    Image.fromarray(200 - digits[0].content // 2).resize((300, 300)).convert("RGB").save(
        "paper.jpg"
    )
    assert main(["predict", "capsnet-mnist", "digit.png", "paper.jpg", "--json"]) == 0
    assert [row["label"] for row in json.loads(capsys.readouterr().out)] == [digits[0].label] * 2
    assert pw.load("capsnet-mnist").evaluate("mnist-mini")["accuracy"] > 0.98
    with pytest.raises(pw.RunError, match="bundled run capsnet-mnist"):
        pw.load("capsnet-mnst")


def test_the_bundled_autoencoder_parses_and_clusters(digits):
    run = pw.load("scae-mnist")
    assert any(found.parts for found in run.parse(digits[0].content)[0].objects)
    data = [item.content for item in digits], [item.label for item in digits]
    assert run.evaluate(data)["cluster_accuracy"] > 0.9


def test_a_run_from_the_hub_predicts_and_nothing_is_written_in_the_cache(monkeypatch):
    run, asked = train_tiny("cnn"), []

    def download(repository, revision, allow_patterns):
        asked.append((repository, revision))
        (cache := Path("hub", repository)).mkdir(parents=True, exist_ok=True)
        for name in allow_patterns if repository == "me/mine" else ():
            shutil.copy(run.path / name, cache)
        return cache

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    fetched = pw.load("hf://me/mine@v2")
    assert fetched.predict(shapes(3)[0]) == run.predict(shapes(3)[0])
    assert set(asked) == {("me/mine", "v2")}
    assert fetched.report().parent == Path("runs") and len(list(fetched.path.iterdir())) == 3
    for address, message in ("hf://me/bert", "not a partwhole run"), ("hf://mine", "OWNER/NAME"):
        with pytest.raises(pw.RunError, match=message):
            pw.load(address)


def test_the_card_follows_the_run_until_it_is_edited():
    run = train_tiny("cnn", report=True)
    card = run.path / "README.md"
    assert f"| accuracy | {run.evaluate()['accuracy']:.2%} |" in card.read_text()
    assert huggingface_hub.ModelCard.load(card).data.library_name == "partwhole"
    pw.resume(run.path, data=shapes(30, (12, 12)), steps=4, report=False, quiet=True)
    assert "for 4 steps" in card.read_text()
    card.write_text(edited := card.read_text().replace("## Limits", "## My notes"))
    pw.resume(run.path, data=shapes(30, (12, 12)), steps=5, report=False, quiet=True)
    assert card.read_text() == edited


def test_a_run_shows_itself_in_a_notebook(trained):
    page = trained._repr_html_()
    assert "bar, box, post" in page and page.count("<img") == 2
