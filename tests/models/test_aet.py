import json

import numpy as np
import pytest
import torch
from samples import build, same_weights, shapes, train_tiny
from torch import nn
from torch.testing import assert_close

import partwhole as pw
from partwhole.data import Batch
from partwhole.geometry import Family, Induced, NonParametric, register_family, registry
from partwhole.models import find_system
from partwhole.models.base import count_parameters
from partwhole.models.shared.encoders import layer_output, named_layers


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_families", dict(registry._families))


def ramps(count):
    """Images that are brighter towards the top, so that they have a right way up."""
    noise = np.random.default_rng(0).random((count, 16, 16))
    return 0.8 * np.linspace(1, 0, 16)[:, None] + 0.2 * noise


def test_the_published_networks():
    nin = build("aet", (3, 32, 32), preset="paper")
    assert count_parameters(nin) == 1_413_448
    assert layer_output(nin, torch.rand(2, 3, 32, 32), "block2").shape == (2, 192, 8, 8)
    alexnet = build("aet", (3, 256, 256), preset="alexnet").eval()
    images = torch.rand(1, 3, 256, 256)
    found = [layer_output(alexnet, images, layer).shape[1:3] for layer in named_layers(alexnet)]
    assert found == [(64, 55), (192, 27), (384, 13), (256, 13), (256, 13), (4096,), (4096,)]
    assert alexnet.backbone.top.fc6[0].in_features == 9216


@pytest.mark.parametrize(
    ("name", "epoch", "rate"),
    [
        ("aet", 239, 0.1),
        ("aet", 240, 0.02),
        ("aet", 999, 1.6e-4),
        ("aet", 1500, 1e-5),
        ("rotnet", 120, 0.004),
    ],
)
def test_the_published_schedules(name, epoch, rate):
    schedule = find_system(name).preset("paper").recipe.schedule
    progress = epoch / {"aet": 1500, "rotnet": 200}[name]
    assert 0.1 * schedule.share(0, progress, 128) == pytest.approx(rate)


def learned_from_blanks(model):
    """The share of the targets' variance that a network finds in fresh pairs of white images."""
    network = nn.Sequential(nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, model.config.outputs))

    def errors(count):
        pairs = model.pairs(torch.ones(count, 1, 16, 16))
        seen = torch.cat([pairs.originals, pairs.transformed], 1).flatten(1) - 1
        return (network(seen) - pairs.targets).square().mean(), pairs.targets.var(0).mean()

    errors(2)
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(300):
        optimizer.zero_grad()
        errors(64)[0].backward()
        optimizer.step()
    left, total = errors(2000)
    return 1 - left.item() / total.item()


@pytest.mark.parametrize("transform", ["projective", "affine"])
def test_only_the_published_borders_give_the_warp_away(transform):
    assert learned_from_blanks(build("aet", (1, 16, 16), transform=transform)) < 0.02
    assert (
        learned_from_blanks(build("aet", (1, 16, 16), preset="paper", transform=transform)) > 0.15
    )


@pytest.mark.parametrize("preset", ["default", "official"])
def test_the_target_takes_the_original_to_the_transformed_view(preset):
    model = build("aet", (1, 40, 40), preset=preset, jitter=0.05)
    smooth = nn.functional.interpolate(torch.rand(16, 1, 5, 5), 40, mode="bicubic")
    pairs = model.pairs(smooth)
    again = model.family.warp(pairs.originals, model.family.from_target(pairs.targets))
    assert_close(
        again[..., 10:-10, 10:-10], pairs.transformed[..., 10:-10, 10:-10], atol=0.02, rtol=0
    )


def test_the_two_losses_by_hand():
    model = build("aet", (1, 21, 21), transform="shift", view=1)
    pairs = model.pairs(torch.rand(3, 1, 21, 21))
    wrong = pairs.targets + torch.tensor([0.5, 0])  # Two pixels, a fifth of the half-width.
    assert float(model.error(pairs, wrong)) == pytest.approx(0.25 / 2)
    model = build("aet", (1, 21, 21), transform="shift", view=1, loss="matrices")
    assert float(model.error(pairs, wrong)) == pytest.approx(0.2**2 / 9)


@pytest.mark.parametrize("name", ["aet", "rotnet"])
def test_it_solves_its_task_and_says_why_there_is_no_probe(name):
    run = train_tiny(name, ramps(200), steps=60, batch_size=16, lr=0.02, report=True)
    scores = run.evaluate()
    assert scores["rotation_accuracy"] > 0.9 if name == "rotnet" else scores["explained"] > 0.25
    assert "needs a label" in scores["note"] and "probe_accuracy" not in scores
    with pytest.raises(pw.RunError, match="embed or search"):
        run.predict(ramps(1))


def test_labels_are_watched_and_never_learned():
    images, labels = shapes(60, (12, 12))
    run = train_tiny("aet", (images, labels), out="a", report=True)
    train_tiny("aet", (images, np.random.default_rng(0).permutation(labels)), out="b")
    assert same_weights("a", "b")
    assert {"untrained_probe_accuracy", "untrained_knn_accuracy", "knn_accuracy"} < set(
        run.evaluate()
    )
    assert "validation probe accuracy" in (run.path / "report.html").read_text()


class Relighter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(2, 1, 1)

    def forward(self, images, z):
        return self.layer(torch.cat([images, z[..., None, None].expand_as(images)], 1))


def test_a_trained_generator_induces_a_family_and_stays_frozen(caplog):
    generator = Relighter()
    optimizer = torch.optim.SGD(generator.parameters(), 0.2)
    for _ in range(200):
        images, z = torch.rand(16, 1, 4, 4), torch.randn(16, 1)
        optimizer.zero_grad()
        (generator(images, z) - images - 0.2 * z[..., None, None]).square().mean().backward()
        optimizer.step()
    before = generator.layer.weight.clone()
    register_family("relight", Induced(generator, latent=1))
    run = train_tiny(
        "aet", ramps(200), {"transform": "relight"}, steps=80, batch_size=16, lr=0.02, report=True
    )
    assert run.evaluate()["explained"] > 0.6
    assert torch.equal(before, generator.layer.weight)
    del registry._families["relight"]
    assert np.array_equal(pw.load(run.path).embed(ramps(2)), run.embed(ramps(2)))
    assert (
        "explained" not in pw.load(run.path).evaluate(ramps(9)) and "not registered" in caplog.text
    )


def test_a_user_adds_a_family():
    class Fade(Family):
        def sample(self, count, generator=None):
            return torch.rand(count, 1, generator=generator)

        def warp(self, images, drawn, outside="zeros"):
            return images * drawn[..., None, None]

        def target(self, drawn):
            return drawn

    register_family("fade", Fade())
    assert train_tiny("aet", model={"transform": "fade"}).model.decoder.out_features == 1
    with pytest.raises(pw.SettingError, match="no matrices"):
        train_tiny("tae", model={"transform": "fade"})


def test_a_non_parametric_loss_counts_only_known_pixels():
    def hide_the_left(images):
        return torch.cat([images[..., :6] * torch.nan, images[..., 6:] + 0.1], 3)

    register_family("hide", NonParametric(hide_the_left))
    model = build("aet", (1, 12, 12), transform="hide", view=1)
    loss = model.loss(Batch(None, torch.rand(4, 1, 12, 12), None), 0)["loss"]
    loss.backward()
    assert loss.item() == pytest.approx(0.01, rel=1e-3)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_elastic_warp_is_learned():
    smooth = nn.functional.interpolate(torch.rand(1, 1, 4, 4), 16, mode="bicubic").clamp(0, 1)
    images = (smooth + 0.1 * torch.rand(200, 1, 16, 16)).numpy()
    settings = {"transform": "elastic", "view": 1, "jitter": 0, "mirror": False}
    run = train_tiny("aet", images, settings, steps=120, batch_size=16, lr=0.02, report=True)
    assert run.evaluate()["explained"] > 0.05


@pytest.mark.parametrize("preset", ["paper", "official"])
def test_the_published_rate_does_not_diverge(preset):
    options = {"steps": 25, "batch_size": 16, "log_every": 1, "report": False}
    run = pw.train("aet", ramps(100)[:, ::2, ::2], preset=preset, **options)
    losses = [
        json.loads(line)["loss"] for line in (run.path / "metrics.jsonl").read_text().splitlines()
    ]
    assert losses[-1] < losses[0]
