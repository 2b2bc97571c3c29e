import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import build, shapes
from torch.testing import assert_close

import partwhole as pw
from partwhole.data import Batch
from partwhole.models import find_system
from partwhole.models.base import count_parameters
from partwhole.nn import capsule_length, margin_loss
from partwhole.ops import squash


def batch_for(model, count=2):
    images = torch.rand(count, *model.task.image_shape)
    return Batch(torch.arange(count), images, torch.arange(count) % len(model.task.labels))


@pytest.mark.parametrize(
    ("preset", "side", "want"),
    [("paper", 28, 8_215_568), ("official", 28, 8_215_728), ("paper", 36, 11_361_808)],
)
def test_published_parameter_counts(preset, side, want):
    with torch.device("meta"):
        assert count_parameters(build("capsnet", (1, side, side), preset=preset)) == want


@pytest.mark.parametrize(
    ("shape", "classes"),
    [((1, 28, 28), 10), ((3, 32, 32), 100), ((3, 69, 59), 2), ((2, 9, 40), 3), ((1, 8, 8), 10)],
)
def test_the_baseline_has_capsnets_size(shape, classes):
    assert count_parameters(build("cnn", shape, classes)) == pytest.approx(
        count_parameters(build("capsnet", shape, classes)), rel=0.02
    )


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
@pytest.mark.parametrize("shape", [(1, 5, 5), (3, 48, 48), (5, 9, 70), (3, 200, 200)])
def test_shapes_follow_the_data(name, shape):
    model = build(name, shape, classes=8)
    assert model.loss(batch_for(model), 0)["loss"].isfinite()
    assert model.eval()(torch.rand(1, *shape)).shape == (1, 8)


def test_images_that_are_too_small_are_explained():
    with pytest.raises(pw.SettingError, match=r"(?s)16 x 20 are too small.*--data.size 17"):
        build("capsnet", (1, 16, 20), preset="paper")


@pytest.mark.parametrize(("preset", "margin_weight"), [("paper", 1), ("official", 1 / 20)])
def test_the_loss_uses_the_labelled_capsule_and_the_published_weights(preset, margin_weight):
    model = build("capsnet", (1, 18, 18), preset=preset)
    batch = batch_for(model)
    capsules = model.capsules(batch.inputs)
    batch = batch._replace(labels=capsule_length(capsules).argmin(1))
    error = (model.decoder(capsules, batch.labels) - batch.inputs).square().sum() / 2
    want = margin_weight * margin_loss(capsule_length(capsules), batch.labels) + 0.0005 * error
    assert_close(model.loss(batch, 0)["loss"], want)


@pytest.mark.parametrize(("leaky", "divisor"), [(False, 32), (True, 33)])
def test_official_primary_capsules_take_one_uniform_routing_step(leaky, divisor):
    model = build("capsnet", (1, 17, 17), preset="official", leaky=leaky)
    features = torch.rand(1, 256, 9, 9)
    totals = F.conv2d(features, model.primary.conv.weight) / divisor + 0.1
    assert_close(model.primary(features), squash(totals.view(1, 32, 8)))
    assert 0.19 < model.routing.weight.abs().max() <= 0.2


def test_the_published_rate_decays_as_published():
    schedule = find_system("capsnet").preset("paper").recipe.schedule
    assert schedule.share(4000, 4000 / 300_000, 128) == pytest.approx(0.96**2)


def test_scores_are_lengths_not_a_softmax():
    model, images = build("capsnet").eval(), torch.rand(2, 1, 28, 28)
    assert_close(model(images), model.capsules(images).norm(dim=-1))


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
def test_black_images_give_finite_gradients(name):
    model = build(name)
    batch = batch_for(model)
    model.loss(batch._replace(inputs=0 * batch.inputs), 0)["loss"].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
def test_three_colours_are_learned(name):
    labels = np.arange(90) % 3
    images = (
        np.random.default_rng(0).random((90, 8, 12, 3)) * 0.6 + 0.4 * np.eye(3)[labels, None, None]
    )
    assert pw.train(name, (images, labels), steps=40, report=False).evaluate()["accuracy"] > 0.9


@pytest.mark.parametrize("preset", ["paper", "official"])
def test_the_published_presets_learn(preset):
    narrow = {"model": {"stem": "9x32", "decoder": [16]}}
    data = shapes(300, (20, 20))
    run = pw.train(
        "capsnet",
        data,
        preset=preset,
        config=narrow,
        steps=250,
        batch_size=16,
        lr=5e-3,
        report=False,
    )
    assert run.evaluate()["accuracy"] > 0.8
