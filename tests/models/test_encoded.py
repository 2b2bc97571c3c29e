"""Models on a frozen encoder: when they are chosen, what they compute, and how often."""

import shutil
from collections import Counter
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from samples import (
    ENCODERS,
    noise,
    photos,
    same_weights,
    sentences,
    shapes,
    waves,
    write_bert,
    write_folder,
)
from torch.testing import assert_close

import partwhole as pw
from partwhole.comparison import rounds
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.images.photographs import are_photographs
from partwhole.datasets import open_data
from partwhole.models.shared.photos import PhotoEncoder
from partwhole.nn.patches import DEVIATION, MEAN
from partwhole.settings import DataSettings
from partwhole.training import encoders, footprint, loop

DINO = str(ENCODERS / "dinov2")


def train(name, data, model=(), reading=(), **options):
    options = {"steps": 3, "quiet": True, "report": False} | options
    return pw.train(name, data, config={"model": dict(model), "data": dict(reading)}, **options)


def english(count):
    texts, labels = sentences(3 * count)
    words = {"animal": "cat", "weather": "rain", "food": "bread"}
    kept = [" ".join(word for word in text.split() if word.isascii()) for text in texts]
    return [f"{text} {words[y]}" for text, y in zip(kept, labels, strict=True)][:count], labels[
        :count
    ]


@pytest.fixture
def encoded(monkeypatch):
    """How often each image has gone through the encoder."""
    counts, encode = Counter(), PhotoEncoder.encode

    def counted(self, inputs):
        counts.update(image.detach().numpy().tobytes() for image in inputs)
        return encode(self, inputs)

    monkeypatch.setattr(PhotoEncoder, "encode", counted)
    return counts


def digits(side):
    mini = open_data("mnist-mini", ImageKind, DataSettings()).items[:30]
    return np.array([Image.fromarray(item.content).resize((side, side)) for item in mini])


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (lambda: photos(30)[0], True),
        (lambda: photos(30, 300)[0][..., 0], True),
        (
            lambda: np.pad(
                photos(30)[0], [[0] * 2, [12] * 2, [12] * 2, [0] * 2], constant_values=255
            ),
            True,
        ),
        (lambda: photos(30, 20)[0], False),
        (lambda: digits(32), False),
        (lambda: 255 - digits(100), False),
        (lambda: shapes(30, (40, 40))[0], False),
        (lambda: noise(30, 64)[0], False),
        (lambda: np.zeros((3, 40, 40), np.uint8), False),
    ],
)
def test_photographs_are_told_by_their_content(images, expected):
    assert are_photographs(open_data({"x": images()}, ImageKind, DataSettings())) == expected


@pytest.mark.parametrize(
    ("name", "data", "options", "encoder"),
    [
        ("capsnet", photos, {}, DINO),
        ("scae", photos, {"model": {"clusters": 2}}, DINO),
        ("capsnet", waves, {}, "random-convolutions"),
        ("text-capsnet", english, {}, "./bert"),
        ("capsnet", photos, {"model": {"encoder": "None"}}, None),
        ("capsnet", photos, {"model": {"stem": "3/2x8,3/2x8"}}, None),
        ("capsnet", photos, {"reading": {"ink": True}}, None),
        ("capsnet", photos, {"preset": "paper", "batch_size": 2, "steps": 1}, None),
        ("capsnet", shapes, {}, None),
        ("cnn", photos, {}, None),
        ("text-capsnet", sentences, {}, None),
        ("text-cnn", english, {}, None),
    ],
)
def test_the_default_follows_the_data_and_the_settings(name, data, options, encoder):
    if encoder == "./bert":
        write_bert("bert")
    assert train(name, data(20), **options).record.settings.model.encoder == encoder


def test_many_signals_train_from_scratch(monkeypatch):
    monkeypatch.setattr(encoders, "MOST_SIGNALS", 19)
    assert train("capsnet", waves(20)).record.settings.model.encoder is None


def test_offline_it_names_the_flag_and_trains_nothing_else(monkeypatch):
    def offline(*_):
        raise OSError("no route to the Hub")

    usual = encoders.OFFERS["images"]._replace(name="facebook/dinov2-small")
    monkeypatch.setitem(encoders.OFFERS, "images", usual)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(pw.SettingError, match=r"(?s)dinov2-small \(88 MB\).*--model.encoder none"):
        train("capsnet", photos(20))
    assert not Path("runs").exists()


def test_the_features_are_those_of_transformers():
    from transformers import AutoModel

    run, images = train("capsnet", photos(20, 48)), torch.rand(3, 3, 48, 48)
    dino = AutoModel.from_pretrained(DINO)
    mean, deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]
    tokens = dino((images - mean) / deviation).last_hidden_state
    tokens = (tokens - dino.layernorm.bias) / dino.layernorm.weight
    cells = F.avg_pool2d(tokens[:, 1:].mT.unflatten(2, (12, 12)), 3).flatten(2).mT
    assert_close(run.model.encoder(images), torch.cat([tokens[:, :1], cells], 1), atol=5e-3, rtol=0)


def test_a_long_text_is_averaged_in_spans_over_the_layers():
    bert = write_bert("bert")
    run = train("text-capsnet", english(30), {"spans": 4})
    ids = torch.tensor([[2, 5, 6, 7, 8, 5, 6, 3], [2, 7, 3, -1, -1, -1, -1, -1]])
    long, short = (
        torch.cat(bert(own[None], output_hidden_states=True).hidden_states[1:]).mean(0)
        for own in (ids[0], ids[1, :3])
    )
    want = torch.stack([long.view(4, 2, -1).mean(1), F.pad(short, (0, 0, 0, 1))])
    assert_close(run.model.encoder(ids), want)


@pytest.mark.parametrize(
    ("name", "data", "model"),
    [
        ("capsnet", photos, {}),
        ("capsnet", photos, {"routing": "em"}),
        ("capsnet", waves, {}),
        ("cnn", photos, {"encoder": DINO}),
        ("cnn", lambda n: waves(n, channels=3), {"encoder": "random-convolutions"}),
        ("text-capsnet", english, {"dropout": 0}),
    ],
)
def test_it_learns_and_then_predicts_alike_offline_alone_and_exported(name, data, model):
    write_bert("bert")
    x, y = data(120)
    run = train(name, (x, y), model, steps=150, lr=0.01, report=True)
    assert run.evaluate()["accuracy"] > 0.85 and len(run.evaluate()["baselines"]) > 1
    shutil.rmtree("bert")
    again = pw.load(run.path)
    assert np.allclose(again.embed(x[:9])[4], run.embed(x[4:5])[0], atol=1e-5)
    assert again.export("a.onnx")["difference"] < 1e-4


def test_a_frozen_text_encoders_features_are_centred_before_dropout():
    write_bert("bert")
    run = train("text-capsnet", (data := english(60)))
    vectors, mask, _ = run.model.tokens(
        run.read([data[0][at] for at in run.record.split.train]).inputs()
    )
    assert_close(vectors[mask].mean(0), torch.zeros(8), atol=1e-4, rtol=0)


def test_two_opposite_classes_are_told_apart_from_a_few():
    x, y = photos(45)
    x, y = x[y != "blue"], y[y != "blue"]
    assert train("capsnet", (x[:8], y[:8]), steps=100).evaluate((x[8:], y[8:]))["accuracy"] > 0.9


def test_a_hundred_classes_are_learned_under_dynamic_routing():
    """Long votes would give each part to one class, and leave the run at chance."""
    random = np.random.default_rng(0)
    x = np.tile(random.normal(size=(100, 24)), (5, 1)) + 0.1 * random.normal(size=(500, 24))
    run = train("capsnet", (x, np.arange(500) % 100), reading={"families": False}, steps=100)
    assert run.evaluate()["accuracy"] > 0.8


def test_each_image_is_encoded_once_and_a_folders_are_kept(encoded):
    write_folder(Path("d"), *photos(60))
    first = train("capsnet", "d", steps=40)
    first.evaluate()
    assert len(encoded) == 60 and encoded.total() <= 60 + 3  # Those size up the memory.
    encoded.clear()
    second = train("capsnet", "d", steps=40)
    assert encoded.total() <= 3 and same_weights(first.path, second.path)
    assert pw.load(second.path).evaluate() == first.evaluate() and encoded.total() <= 3


def test_inputs_that_the_run_has_encoded_are_recalled_and_others_leave_no_trace(encoded):
    (x, y), others = photos(40), write_folder(Path("e"), *photos(20, seed=1))
    in_memory, run = train("capsnet", (x, y)), train("capsnet", write_folder(Path("d"), x, y))
    run.evaluate(), encoded.clear()
    recalled = pw.load(run.path).embed("d")
    assert not encoded and np.allclose(recalled[0], run.embed("d/blue/2.png")[0], atol=1e-5)
    encoded.clear(), in_memory.predict(x)
    assert encoded.total() == len(in_memory.record.split.test)
    encoded.clear(), run.predict(others), run.predict(others)
    assert set(encoded.values()) == {2}


def test_features_of_another_encoder_or_size_are_not_taken_from_the_cache(encoded):
    write_folder(Path("d"), *photos(30))
    train("capsnet", "d")
    tuned = train("capsnet", "d", {"encoder_rate": 0.1})
    for options in {"model": {"init": str(tuned.path)}}, {"reading": {"size": 40}}:
        encoded.clear()
        run = train("capsnet", "d", **options)
        assert len(encoded) >= len(run.record.split.train)


def test_arrays_leave_no_features_on_disk():
    train("capsnet", photos(30), report=True)
    assert not list(Path("cache").glob("decoded/*"))


@pytest.mark.parametrize(("rate", "moves"), [(None, False), (0.1, True)])
def test_fine_tuning_is_a_flag(rate, moves):
    start, run = (train("capsnet", photos(30), {"encoder_rate": own}) for own in (None, rate))
    weights = (own.model.encoder.network.layers[0].widening.weight for own in (start, run))
    assert torch.equal(*weights) != moves


@pytest.mark.parametrize(
    ("name", "data"), [("capsnet", photos), ("capsnet", waves), ("scae", photos)]
)
def test_a_stopped_run_resumes_exactly(name, data, monkeypatch):
    whole, step = train(name, data(60), steps=20), loop.Trainer.step

    def stopping(self, progress):
        if self.state.step == 12:
            self._interrupted()
        return step(self, progress)

    with monkeypatch.context() as patch, pytest.raises(pw.Interrupted):
        patch.setattr(loop.Trainer, "step", stopping)
        train(name, data(60), steps=20, out="r")
    pw.resume("r", data=data(60), quiet=True, report=False)
    assert same_weights(whole.path, "r")


def test_several_labels():
    x, y = photos(150, classes=5)
    mixed = {"yellow": ["red", "green"], "cyan": ["green", "blue"]}
    scores = train(
        "capsnet", (x, [mixed.get(n, [n]) for n in y.tolist()]), steps=300, lr=0.01
    ).evaluate()
    assert scores["accuracy"] > 0.7 and scores["baselines"]["logistic_regression"] > 0.7


def test_in_a_comparison_the_baseline_gets_the_same_encoder(monkeypatch):
    monkeypatch.setattr(rounds, "CROSS_VALIDATED_BELOW", 0)
    results = pw.compare(
        photos(40, 80), models=["cnn", "capsnet"], seeds=2, steps=2, out="c", quiet=True
    )
    runs = [pw.load(path.parent) for path in Path("c").glob("*/seed-0/run.json")]
    assert len(runs) == 3 and {run.record.settings.model.encoder for run in runs} == {DINO}
    assert {
        (run.record.preprocessing.height, run.record.preprocessing.augment) for run in runs
    } == {(80, "none")}
    assert results["baselines"][0]["name"] == "logistic_regression"


def test_what_cannot_work_is_refused(monkeypatch):
    for data, model, message in [
        (waves(20), {"encoder": DINO}, "For signals"),
        (photos(20), {"encoder": "random-convolutions"}, "are for signals"),
        (photos(20), {"encoder": DINO, "stem": "3x8"}, "no stem"),
        (photos(20), {"encoder": str(ENCODERS / "resnet")}, "not a small, base or large DINOv2"),
    ]:
        with pytest.raises(pw.SettingError, match=message):
            train("capsnet", data, model)
    monkeypatch.setattr(footprint, "_free", lambda *_: 5000)
    with pytest.raises(pw.SettingError, match=r"(?s)encoder's features.*--model.encoder none"):
        train("capsnet", photos(20))
