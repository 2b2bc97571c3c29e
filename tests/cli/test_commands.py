import csv
import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import shapes, write_folder

import partwhole as pw
from partwhole.cli import main


@pytest.fixture
def command(capsys, trained, pictures):
    def run(line):
        words = shlex.split(line.replace("RUN", str(trained.path)).replace("DATA", str(pictures)))
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_train_lays_flags_over_the_config_over_the_preset(command):
    Path("c.toml").write_text(
        "epochs = 9\nlr = 0.01\nseed = 4\n[model]\nleaky = true\nclass-dim = 5"
    )
    status, out, _ = command(
        "train capsnet DATA --config c.toml --steps 2 --seed=5 --out r --model.iterations 2 "
        "--model.leaky False --model.detach true --model.class-bias --data.size 8 12"
    )
    settings = pw.load("r").record.settings
    assert (settings.budget, settings.lr, settings.seed) == ({"steps": 2}, 0.01, 5)
    model = settings.model
    assert (model.class_dim, model.iterations, settings.data.size) == (5, 2, (8, 12))
    assert (model.leaky, model.detach, model.class_bias) == (False, True, True)
    assert status == 0 and "accuracy" in out and out.endswith("r/report.html\n")
    assert "step 2" in out and "\x1b" not in out and "\r" not in out


def test_a_budget_in_the_config_counts(command):
    Path("c.toml").write_text("steps = 3")
    command("train cnn DATA --config c.toml --out r --no-report")
    assert pw.load("r").record.settings.steps == 3 and not Path("r/report.html").exists()


def test_evaluate(command, trained):
    assert json.loads(command("evaluate RUN --json")[1]) == trained.evaluate()
    heading, first, *_ = command("evaluate RUN DATA")[1].splitlines()
    assert heading == "On the test split, 14 images:"
    assert first.split() == ["accuracy", "100.00%", "78.5%", "to", "100.0%"]


def test_predict(command, pictures):
    write_folder(Path("new"), shapes(2, seed=1)[0], ["a", "b"])
    first, second = json.loads(command("predict RUN ./new/a/0.png new/b --json")[1])
    assert (first["id"], first["label"], second["label"]) == ("./new/a/0.png", "bar", "box")
    assert list(first["scores"]) == ["bar", "box", "post"]
    _, out, err = command("predict RUN new/b/1.png")
    assert out.split()[:2] == ["new/b/1.png", "box"] and "length" in err


def test_a_csv_keeps_formulas_as_text(command):
    images = shapes(30)[0]
    pw.train("cnn", (images, np.tile(["=1+1", "@a,b"], 15)), steps=1, out="r", report=False)
    write_folder(Path(), images[:1], ["+x"])
    assert command("predict r +x --out p.csv")[0] == 0
    header, row = csv.reader(Path("p.csv").read_text().splitlines())
    assert header == ["id", "label", "score_=1+1", "score_@a,b", "unfamiliar"]
    assert row[0] == "'+x/0.png" and row[1] in ("'=1+1", "'@a,b")


def test_embed(command, trained):
    assert command("embed RUN DATA --out e.npz")[0] == 0
    saved = np.load("e.npz")
    assert saved["embeddings"].shape == (90, 48)
    assert saved["embeddings"][7] == pytest.approx(trained.embed(saved["ids"][7])[0], abs=1e-5)


def test_info(command):
    facts = json.loads(command("info --json")[1])
    assert facts["kernels"] and "cpu" in facts["devices"] and "capsnet" in facts["models"]
    assert f"fused, for {facts['kernels']}" in command("info")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "MODEL DATA"),
        ("train capsnet", "DATA"),
        ("train capsnte DATA", "Did you mean 'capsnet'"),
        ("train capsnet DATA --preset papr", "Did you mean 'paper'"),
        ("train capsnet DATA --epoch 1", "Did you mean --epochs"),
        ("train capsnet DATA --model.iteration 1", "Did you mean --model.iterations"),
        ("train capsnet DATA --steps 0", "above zero"),
        ("train capsnet DATA --steps many", "--steps"),
        ("train capsnet DATA --steps 1 --epochs 1", "one budget"),
        ("train capsnet DATA --device cuda:99", "no device 'cuda:99'"),
        ("train capsnet DATA --config gone.toml", "gone.toml"),
        ("train capsnet DATA --out RUN", "already holds a run"),
        ("train capsnet DATA --out broken", "broken already exists"),
        ("train capsnet DATA/bar", "has no labels"),
        ("train capsnet gone", "gone does not exist"),
        ("train capsnet empty", "empty holds no files"),
        ("train capsnet broken", "broken/box/bad.png"),
        ("resume RUN --steps 1", "already trained"),
        ("evaluate gone", "gone does not exist"),
        ("predict RUN gone.png", "gone.png does not exist"),
        ("predict RUN broken/box/bad.png", "not an image"),
        ("predict RUN", "INPUT"),
        ("predict RUN DATA --out taken.csv", "taken.csv already exists"),
        ("embed RUN DATA --out e.txt", "must be a .npz"),
    ],
)
def test_a_mistake_gets_status_2_and_changes_nothing(command, line, message):
    Path("empty").mkdir()
    (write_folder(Path("broken"), *shapes(9)) / "box" / "bad.png").write_text("text")
    Path("taken.csv").touch()
    before = sorted(Path().rglob("*"))
    status, out, err = command(line)
    assert (status, out) == (2, "") and message in err
    assert sorted(path for path in Path().rglob("*") if path.parts[0] != "cache") == before


def test_divergence_is_not_the_users_mistake(command):
    status, _, err = command("train cnn DATA --steps 20 --lr 1e30")
    assert status == 1 and "stopped being finite" in err


def test_ctrl_c_in_a_real_process(command, pictures):
    words = [
        sys.executable,
        "-m",
        "partwhole",
        "train",
        "cnn",
        pictures,
        "--steps",
        "200",
        "--out",
        "r",
    ]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 130 and err.endswith("partwhole resume r\n")
    assert command("resume r --no-report")[0] == 0
    assert json.loads(Path("r/metrics.jsonl").read_text().splitlines()[-1])["step"] == 200


def test_search_lists_the_query_first(command):
    status, out, _ = command("search RUN DATA/box/1.png --in DATA --count 3 --json")
    matches = json.loads(out)
    assert (status, len(matches), Path(matches[0]["id"]).name) == (0, 3, "1.png")
    assert {(Path(match["id"]).parent.name, match["label"]) for match in matches} == {
        ("box", "box")
    }


def test_inspect_counts_and_draws(command):
    facts = json.loads(command("inspect DATA --json")[1])
    assert (facts["count"], facts["classes"]["box"], facts["problems"]) == (90, 30, [])
    assert "No problems found" in command("inspect DATA --out sheet.html")[1]
    assert Path("sheet.html").read_text().count("<img") == 36


def test_a_table_in_another_encoding_is_predicted(command, pictures):
    Path("t.csv").write_text(f"Größe;file\n1;{pictures}/box/1.png", encoding="cp1252")
    assert "--data.encoding cp1252" in command("predict RUN t.csv")[2]
    assert " box " in command("predict RUN t.csv --data.encoding cp1252")[1]
