"""What the checker sees on drawn boards, with its real encoders."""

import json
from pathlib import Path

import boards
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import partwhole as pw
from partwhole.cli import main

CENTRE = 130, 90, 0
QUICK = {"quiet": True, "report": False}


def holds(region, point, margin=0):
    return all(region[at] - margin <= point[at] <= region[at + 2] + margin for at in (0, 1))


def train(pictures, **model):
    return pw.train("checker", pictures, config={"model": {"detail": 0.7} | model}, **QUICK)


@pytest.mark.parametrize("fault", boards.FAULTS)
def test_each_fault_is_flagged_where_it_is(board_run, fault):
    for row in board_run.predict([boards.board(seed, fault, pose=CENTRE) for seed in (100, 101)]):
        assert row["label"] == "defective" and row["scores"]["defective"] > row["threshold"]
        sites = [boards.site(fault), *{"mixed": [(210, 103)], "swapped": [(70, 87)]}.get(fault, ())]
        assert any(holds(row["regions"][0], site, margin=8) for site in sites)
        assert np.prod(np.subtract(row["regions"][0][2:], row["regions"][0][:2])) < 180 * 260 / 6


def test_good_pieces_of_both_variants_pass(board_run):
    rows = board_run.predict([boards.board(seed) for seed in range(200, 220)])
    passed = [row for row in rows if row["label"] == "good"]
    assert len(passed) >= 17 and all(row["regions"] == [] for row in passed)
    assert set(rows[0]) == {"id", "label", "scores", "threshold", "regions"}
    assert not board_run.model.config.straighten


def test_the_whole_picture_is_checked_at_any_size(board_run):
    (spot := boards.board(300))[2:16, 244:258] = 20
    larger = Image.fromarray(spot).resize((780, 540))
    small, large, blank = board_run.predict([spot, larger, np.full((50, 50), 128, np.uint8)])
    assert holds(small["regions"][0], (251, 9)) and holds(large["regions"][0], (753, 27))
    assert blank["label"] == "defective"


def test_a_picture_scores_the_same_alone_as_among_others(board_run):
    pictures = [boards.board(1, "pin"), boards.board(400), boards.board(401)]
    assert board_run.predict(pictures)[1] | {"id": 0} == board_run.predict(pictures[1:2])[0]


def test_onnx_gives_the_score_the_threshold_and_the_heat_map(board_run):
    board_run.export("a.onnx")
    session = onnxruntime.InferenceSession("a.onnx")
    pictures = np.stack([boards.board(500), boards.board(501, "missing", pose=CENTRE)])
    names = ["scores", "threshold", "heat_map"]
    (scores, thresholds, heat), rows = (
        session.run(names, {"input": pictures}),
        board_run.predict(pictures),
    )
    assert scores[:, 0] == pytest.approx([row["scores"]["defective"] for row in rows], abs=1e-4)
    assert thresholds == pytest.approx([rows[0]["threshold"]] * 2)
    assert heat.shape == (2, 180, 260)
    assert np.unravel_index(heat[1].argmax(), (180, 260))[::-1] == pytest.approx(
        boards.site("missing"), abs=14
    )


def test_heat_maps_leave_a_good_piece_as_it_is(board_run, capsys):
    today = boards.write("today", [boards.board(0), boards.board(601, "missing", pose=CENTRE)])
    main(["predict", str(board_run.path), "today", "--out", "marked", "--json"])
    assert [row["label"] for row in json.loads(capsys.readouterr().out)] == ["good", "defective"]
    calm, hot = (
        abs(np.array(Image.open(f"marked/{name}"), int) - np.array(Image.open(today / name))).max(2)
        for name in ("000.png", "001.png")
    )
    x, y = map(round, boards.site("missing"))
    assert calm.max() == 0 and hot[y, x] > 40 and (hot > 0).mean() < 0.2
    assert (
        Path("marked/predictions.csv").read_text().startswith("id,label,threshold,regions,score_")
    )


def test_one_good_picture_is_enough_for_a_plain_fault():
    run = train(boards.board(0)[None], detail=1)
    good, bad = run.predict([boards.board(2), boards.board(4, "swapped")])
    assert (good["label"], bad["label"]) == ("good", "defective")
    assert "that takes 19, and there is 1" in run.evaluate()["note"]


def test_a_masked_stamp_may_say_anything():
    mask = np.zeros((180, 260), np.uint8)
    mask[122:152, 100:165] = 255
    Image.fromarray(mask).save("mask.png")
    run = train([boards.board(2 * seed) for seed in range(6)], ignore="mask.png")
    Path("mask.png").unlink()
    plain, stamped = (boards.board(50, pose=CENTRE, stamp=stamp) for stamp in (False, True))
    stamped = np.where(mask[..., None], stamped, plain)
    rows = pw.load(run.path).predict([plain, stamped, boards.board(50, "missing")])
    assert rows[1]["scores"] == pytest.approx(rows[0]["scores"], abs=0.01)
    assert [row["label"] for row in rows] == ["good", "good", "defective"]


def test_a_bad_piece_among_the_good_is_named_and_not_learned(caplog):
    pictures = [boards.board(2 * seed) for seed in range(21)]
    pictures[7] = boards.board(14, "missing")
    run = train(boards.write("good", pictures))
    assert "unlike the rest:\n  good/007.png\n" in caplog.text
    page = run.report().read_text(encoding="utf-8")
    assert 'unlike the rest</h2>\n  <p class="faint">007.png' in page
    assert run.predict([boards.board(100, "missing")])[0]["label"] == "defective"


def test_pieces_that_lie_any_way_are_straightened():
    run = train([boards.lying(2 * seed) for seed in range(8)])
    assert run.model.config.straighten
    (stray := boards.board(40, pose=(130, 130, 20), size=(360, 360)))[320:335, 320:335] = 30
    empty = np.full((360, 360, 3), 187, np.uint8)
    good = [boards.lying(seed) for seed in range(100, 112, 2)]
    missing, strayed, gone, *rows = run.predict([boards.lying(30, "missing"), stray, empty, *good])
    assert sum(row["label"] == "good" for row in rows) >= 5
    assert holds(missing["regions"][0], boards.site("missing", boards.any_pose(30)))
    assert holds(strayed["regions"][0], (327, 327))
    assert gone["label"] == "defective" and gone["regions"]
    with pytest.raises(pw.UserError, match="straightens each piece"):
        run.export("a.onnx")
    assert not Path("a.onnx").exists()
