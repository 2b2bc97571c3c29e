import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from samples import TINY, clouds, shapes, tiny_data, train_tiny, waves
from tokenizers import Tokenizer

import partwhole as pw
from partwhole.cli import main
from partwhole.data.kinds.signals import SignalKind


def exported(run):
    assert main(["export", str(run.path), "--out", "a.onnx"]) == 0
    assert str(Path(pw.__file__).parent).encode() not in Path("a.onnx").read_bytes()
    return onnxruntime.InferenceSession("a.onnx")


def assert_agrees(session, run, inputs, given):
    """From the user's own values to the answers, at both batch sizes."""
    for count in 1, 7:
        names = [output.name for output in session.get_outputs()]
        got = dict(zip(names, session.run(None, {"input": given[:count]}), strict=True))
        assert np.allclose(got["embedding"], run.embed({"x": inputs[:count]}), atol=1e-4)
        assert ("scores" in got) == bool(run.classes)
        if run.classes:
            want = [list(row["scores"].values()) for row in run.predict({"x": inputs[:count]})]
            assert np.allclose(got["scores"], want, atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == run.classes


@pytest.mark.parametrize("name", [name for name in TINY if name not in ("finder", "checker")])
def test_every_model(name):
    run = train_tiny(name, steps=12, lr=0.02)
    session, data = exported(run), tiny_data(name)
    inputs = data[0] if isinstance(data, tuple) else data
    if "text" in name:
        stored = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
        ids = [each.ids for each in Tokenizer.from_str(stored["tokenizer"]).encode_batch(inputs)]
        given = np.array([row + [-1] * (30 - len(row)) for row in ids])
    elif name == "ccae":
        given = np.pad(inputs, [(0, 0), (0, 0), (0, 1)], constant_values=1).astype(np.float32)
    else:
        given = inputs.astype(np.float32) if "point" in name else inputs[..., None]
    assert_agrees(session, run, inputs, given)


@pytest.mark.parametrize("scale", [1 / 255, 40.0])
def test_other_images_go_in_as_floats_in_their_own_range(scale):
    x, y = shapes(30)
    x = (np.stack([x, x[:, ::-1], x[:, :, ::-1]], -1) * scale).astype(np.float32)
    run = train_tiny("cnn", (x, y), reading={"ink": scale > 1})
    assert_agrees(exported(run), run, x, x)


def test_signals_and_shapes_go_in_their_own_units_and_axes():
    x, y = waves(30, channels=2)
    run = train_tiny("capsnet", (x, y), {"routing": "em", "iterations": 2})
    assert_agrees(exported(run), run, x, x.transpose(0, 2, 1).astype(np.float32))
    Path("a.onnx").unlink()
    x = 20 * clouds(30)[0] + 5
    run = train_tiny("pointnet", (x, y), reading={"up": "y"})
    assert_agrees(exported(run), run, x, x.astype(np.float32))


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(monkeypatch):
    run = train_tiny("cnn")
    kind, embed = type(run.model), type(run.model).embed
    monkeypatch.setattr(
        kind, "embed", lambda self, x: embed(self, x) + torch.compiler.is_exporting()
    )
    with pytest.raises(pw.RunError, match="outputs differ by"):
        run.export("a.onnx")
    monkeypatch.setattr(kind, "embed", lambda self, x: embed(self, x if x.sum() > 1 else -x))
    with pytest.raises(pw.RunError, match=r"cannot be exported: .*data-dependent"):
        run.export("a.onnx")
    assert not Path("a.onnx").exists()


@pytest.mark.parametrize(
    ("name", "data", "given"),
    [
        ("cnn", waves(30), lambda x: x.swapaxes(1, 2)),
        ("cnn", shapes(30), lambda x: x[..., None]),
        ("pointnet", clouds(30), lambda x: x),
        ("ccae", (clouds(30, 7)[0][..., :2], None), lambda x: np.dstack([x, np.ones((30, 7))])),
    ],
)
def test_values_far_from_zero_go_in_as_float64(name, data, given):
    x = data[0] + 1e9
    run = train_tiny(name, {"x": x, "y": data[1]} if data[1] is not None else x)
    session = exported(run)
    assert session.get_inputs()[0].type == "tensor(double)"
    assert_agrees(session, run, x, given(x))


def test_what_is_transparent_is_black_in_the_file_too():
    x, y = shapes(30)
    rgba = np.stack([x, ~x, x.swapaxes(1, 2), x * (x > 30)], 3)
    run = train_tiny("cnn", (rgba, y), reading={"alpha": True})
    assert_agrees(exported(run), run, rgba, rgba)


def test_the_check_starts_from_raw_input(monkeypatch):
    run = train_tiny("cnn", waves(30))
    load = SignalKind.load
    monkeypatch.setattr(SignalKind, "load", lambda self, items: load(self, items) + 1)
    with pytest.raises(pw.RunError, match="outputs differ by"):
        run.export("a.onnx")


@pytest.mark.parametrize("name", ["pointnet", "point2spatialcapsule"])
def test_a_segmenter_that_has_learned_labels_points_in_the_order_given(name):
    x = clouds(30)[0]
    run = train_tiny(name, (x, x[..., 0] > 0), {"task": "segment"}, steps=150, lr=0.03)
    run.export("a.onnx")
    session = onnxruntime.InferenceSession("a.onnx")
    (owners,) = session.run(["owners"], {"input": x[:3].astype(np.float32)})
    assert np.array_equal(owners, [shape.labels for shape in run.segment(x[:3])])
    assert (owners == (x[:3, :, 0] > 0)).mean() > 0.7
    assert json.loads(session.get_modelmeta().custom_metadata_map["task"])["name"] == "segment"
