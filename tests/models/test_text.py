import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import sentences, train_tiny, write_bert
from tokenizers import Tokenizer
from torch.testing import assert_close

import partwhole as pw
from partwhole.cli import main
from partwhole.data.kinds.texts import TextKind
from partwhole.datasets import open_data
from partwhole.nn.routing import DynamicRouting

LEARN = {"steps": 80, "batch_size": 16, "lr": 0.02}
WIDE = {"embedding": 16, "filters": 32, "dropout": 0, "word_dropout": 0}


def write_table(path, rows, **options):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


@pytest.mark.parametrize("name", ["text-capsnet", "text-cnn"])
def test_it_learns_in_any_script_and_predicts_from_the_command(name, capsys):
    table = write_table("d.csv", [("Text", "Label"), *zip(*sentences(240), strict=True)])
    run = train_tiny(name, table, WIDE, out="run", **LEARN)
    assert run.evaluate()["accuracy"] > 0.9
    Path("one.txt").write_text("we saw хлеб today", encoding="utf-8")
    assert (
        main(["predict", "run", "これは猫", "The RAIN, near a wall", "one.txt", "run", "--json"])
        == 0
    )
    rows = json.loads(capsys.readouterr().out)
    assert [row["label"] for row in rows[:3]] == ["animal", "weather", "food"]
    assert [row["id"] for row in rows] == [0, 1, "one.txt", 3]
    with pytest.raises(pw.DataError, match=r"missing\.csv"):
        run.predict("missing.csv")


@pytest.mark.parametrize(
    ("name", "preset", "model"),
    [
        ("text-capsnet", "default", {}),
        ("text-capsnet", "default", {"conv_types": 2, "ngrams": [2, 5]}),
        ("text-capsnet", "paper", {"conv_types": 2, "amend": False}),
        ("text-capsnet", "paper-a", {"conv_types": 2, "leaky": False}),
        ("text-cnn", "default", {"ngrams": [4]}),
    ],
)
def test_padding_never_changes_a_score(name, preset, model):
    run = train_tiny(name, model=model, preset=preset, lr=0.05)
    texts = ["cat", "we saw a cat we saw a cat", "the rain " * 60]
    alone = np.concatenate([run.embed([text]) for text in texts])
    assert np.allclose(run.embed(texts), alone, atol=1e-5 * abs(alone).max())
    assert list(run.predict("cat")[0]["scores"]) == ["animal", "food", "weather"]


def test_leak_and_amendment_by_hand():
    votes, presence = torch.ones(1, 2, 3, 1), torch.tensor([[0.8, 0.0]])
    wholes, (couplings,) = DynamicRouting(2, 3, 1, leaky=True, amend=True)(votes, presence)
    assert_close(couplings[0], torch.tensor([[0.2] * 3, [0.0] * 3]))
    assert_close(wholes, torch.full((1, 3, 1), 0.04 / 1.04))


def test_the_telling_word_is_what_the_report_routes_to_the_answer():
    run = train_tiny("text-capsnet", sentences(240), WIDE | {"ngrams": [1]}, **LEARN)
    source = run.read(["we saw  Bread near a wall"])
    with torch.no_grad():
        ((tree,),) = (figure.trees for figure in run.model.insides(source, torch.tensor([0])))
    assert "".join(tree.shown) == "we saw  Bread near a wall"
    assert next(iter(tree.wholes)) == "food"
    assert tree.shown[tree.support[-1, :, 0].argmax()].strip() == "Bread"


def test_folders_tables_and_lists_are_one_data_set():
    texts, labels = sentences(12)
    texts[0], texts[1] = "null", 'one, "two";\nthree'
    for at, (text, label) in enumerate(zip(texts, labels, strict=True)):
        Path("d", label).mkdir(parents=True, exist_ok=True)
        Path("d", label, f"{at}.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("d/README.md").write_text("About the data.")
    rows = [
        ["My survey"],
        [],
        ["LABEL", "id", "Review"],
        *zip(labels, range(12), texts, strict=True),
        [],
    ]
    for data in "d", write_table("d.csv", rows, delimiter=";"), (texts, labels):
        items = open_data(data, TextKind).items
        assert sorted((str(i.content), i.label) for i in items) == sorted(
            zip(texts, labels, strict=True)
        )
        assert pw.inspect(data)["read_as"].startswith("texts")
    Path("d/food/latin.txt").write_bytes("café".encode("cp1252"))
    with pytest.raises(pw.DataError, match=r"(?s)latin.txt.*--data.encoding"):
        open_data("d", TextKind)


def test_several_labels():
    texts, labels = sentences(300)
    pairs = [
        (f"{texts[at]} {texts[at + 1]}", f"{labels[at]}; {labels[at + 1]}") for at in range(150)
    ]
    table = write_table(
        "d.csv", [("text", "labels"), *pairs, *zip(texts[150:], labels[150:], strict=True)]
    )
    run = train_tiny("text-capsnet", table, WIDE, **LEARN | {"steps": 150})
    assert [p["labels"] for p in run.predict(["we saw a cat", "bread near the rain"])] == [
        ["animal"],
        ["food", "weather"],
    ]


def test_held_out_words_are_not_in_the_vocabulary_and_long_texts_are_told(caplog):
    (texts, labels), test = sentences(30), ["zebra zebra", "a zebra"]
    data = {"x_train": texts, "y_train": labels, "x_test": test, "y_test": labels[:2]}
    run = train_tiny("text-cnn", data, reading={"length": 20})
    assert "zebra" not in run.record.preprocessing.tokenizer
    run.predict("cat " * 21)
    assert "1 texts are read only as far as token 20" in caplog.text


def test_a_pretrained_encoder_is_stored_whole(monkeypatch):
    bert = write_bert("bert")
    run = train_tiny(
        "text-capsnet", model={"encoder": str(Path("bert").resolve()), "encoder_rate": 0}
    )
    assert str(Path.cwd()) not in run.report().read_text(encoding="utf-8")
    Path("bert").rename("gone")
    again = pw.load(run.path)
    assert_close(again.model.encoder.network.state_dict(), bert.state_dict())
    assert np.allclose(
        again.embed(["the cat", "rain " * 40])[0], run.embed("the cat")[0], atol=1e-6
    )
    assert again.export("a.onnx")["difference"] < 1e-4
    assert str(Path.cwd()).encode() not in Path("a.onnx").read_bytes()
    session, texts = onnxruntime.InferenceSession("a.onnx"), ["the cat", "rain " * 40]
    stored = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    ids = [each.ids for each in Tokenizer.from_str(stored["tokenizer"]).encode_batch(texts)]
    given = np.array([row + [-1] * (16 - len(row)) for row in ids])
    assert np.allclose(session.run(["embedding"], {"input": given})[0], run.embed(texts), atol=1e-5)


def test_unknown_words_go_to_the_common_class():
    """Repeating the rare class would give it every question about a word that is new."""
    texts = [f"what is thing{at}" for at in range(200)]
    run = train_tiny("text-capsnet", (texts, ["rare"] * 20 + ["common"] * 180), WIDE, **LEARN)
    scores = run.predict("what is caffeine")[0]["scores"]
    assert run.record.settings.data.balance == "none" and scores["common"] > 2 * scores["rare"]


def test_shared_weights_route_as_their_votes_would():
    poses, weight, presence = torch.randn(2, 7, 3) / 2, torch.randn(4, 5, 3), torch.rand(2, 7)
    routing = DynamicRouting(7, 4, 3, leaky=True, amend=True)
    votes = torch.einsum("jdk,bik->bijd", weight, poses)
    assert_close(routing.shared(poses, weight, presence), routing(votes, presence))
    plain = pw.ops.dynamic_routing(poses, weight.expand(7, -1, -1, -1), leaky=True)
    assert_close(DynamicRouting(7, 4, 3, leaky=True).shared(poses, weight, presence).wholes, plain)


def test_the_wrong_model_names_the_right_ones():
    table = write_table("d.csv", [("text", "label"), *zip(*sentences(9), strict=True)])
    with pytest.raises(
        pw.DataError, match="texts, which these models read: text-capsnet, text-cnn"
    ):
        train_tiny("capsnet", table)
