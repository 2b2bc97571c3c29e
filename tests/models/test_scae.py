from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import build, same_weights, shapes, write_folder
from scipy import ndimage
from torch.testing import assert_close

import partwhole as pw
from partwhole.data import Batch
from partwhole.geometry import invert, pose_map
from partwhole.models.base import count_parameters
from partwhole.models.scae.canvas import on_canvas, sobel_edges
from partwhole.nn import posterior_sparsity, prior_sparsity, vote_mixture
from partwhole.ops import template_log_likelihood

SMALL = {"clusters": 3, "parts": 4, "template_size": 5, "stem": "3/2x16,3/2x16,3x32"}


def train(data, out=None, name="scae", steps=4, model=None, **options):
    config = {"model": SMALL | (model or {})}
    return pw.train(
        name,
        data,
        out=out,
        steps=steps,
        batch_size=16,
        config=config,
        **{"report": False} | options,
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(shapes(300), tmp_path_factory.mktemp("scae"), steps=250)


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_values_from_the_authors_code(backend):
    """Four MNIST digits (LeCun, Cortes, Burges) on their way through a perturbed model, noise off.

    The expected values are what the code of Kosiorek and others, at commit c3afa83, gave for them.
    """
    recorded = np.load(Path(__file__).with_name("scae-official-values.npz"))
    v = {name: torch.from_numpy(array) for name, array in recorded.items()}
    assert_close(pose_map(v["raw_pose"]), v["part_pose"])
    image = template_log_likelihood(
        v["image"],
        v["templates"][:, :, None],
        v["alpha_logits"][:, None],
        invert(v["part_pose"]),
        v["part_presence"],
        v["background_mean"],
        v["background_logit"],
        backend=backend,
    )
    voting = v["votes"], v["vote_presence"], v["vote_std"]
    explanation = vote_mixture(v["part_pose"].flatten(2), v["part_presence"], *voting)
    prior = prior_sparsity(v["vote_presence"].amax(2), 10)
    posterior = posterior_sparsity(explanation.posterior.mean(2))
    got = {
        "expected_image_log_likelihood": image.mean(),
        "expected_part_log_likelihood": explanation.log_likelihood.mean(),
        "expected_prior_within": prior.within,
        "expected_prior_between": prior.between,
        "expected_posterior_within": posterior.within,
        "expected_posterior_between": posterior.between,
    }
    want = {name: value for name, value in v.items() if name.startswith("expected_")}
    assert_close(got, want, rtol=1e-5, atol=0)


def test_the_official_network_has_the_authors_size_and_initial_losses():
    model = build("scae", preset="official")
    assert count_parameters(model) == 3_539_923
    digits = torch.from_numpy(
        np.load(Path(pw.datasets.__file__).parent / "bundled/mnist-mini.npz")["x_test"]
    )
    terms = model.loss(Batch(torch.arange(128), digits[:128, None] / 255, None), 0)
    # Their code starts at an image loss of 1511 - 1470.3, and a part loss of 81, on one seed.
    assert 25 < terms["image"] < 65
    assert 60 < terms["parts"] < 110


def test_only_part_features_carry_gradient_back_from_the_objects():
    model = build("scae", **SMALL)
    parts = model.see(torch.rand(2, 1, 28, 28))[1]
    explained = model.mixture(parts, model.find_objects(parts)).log_likelihood.sum()
    pose, presence, features = torch.autograd.grad(explained, parts, allow_unused=True)
    assert pose is None and presence is None and features.any()


def test_canvas_shifts_are_the_authors():
    dots = torch.zeros(2000, 1, 3, 3)
    dots[..., 1, 1] = 1
    _, _, rows, columns = on_canvas(dots, 6, shifted=True).nonzero().T
    assert rows.unique().tolist() == columns.unique().tolist() == list(range(1, 14))
    assert on_canvas(dots[:1], 6, shifted=False)[0, 0].nonzero().tolist() == [[7, 7]]


def test_the_sobel_target_against_scipy():
    image = torch.rand(1, 2, 7, 9)
    plane = image[0, 1].numpy()
    edges = ndimage.sobel(plane, 0, mode="mirror") + ndimage.sobel(plane, 1, mode="mirror")
    edges = np.abs(edges - np.median(edges))
    assert_close(sobel_edges(image)[0, 1], torch.from_numpy(edges / edges.max()))


def test_it_finds_the_classes_without_labels(run):
    scores = run.evaluate()
    assert (
        min(
            scores[name]
            for name in ("cluster_accuracy", "refit_cluster_accuracy", "probe_accuracy")
        )
        > 0.8
    )


def test_predict_gives_the_cluster_and_embed_the_presences(run):
    images, labels = shapes(30, seed=1)
    predictions, presences = run.predict(images), run.embed(images)
    assert predictions == run.predict(images)
    assert {p["label"] for p in predictions} == {"cluster-0", "cluster-1", "cluster-2"}
    assert presences.shape == (30, 32) and 0 <= presences.min() < presences.max() <= 1
    assert run.evaluate((images, labels))["cluster_accuracy"] > 0.8


def test_a_parse_puts_parts_where_the_ink_is(run):
    image = np.full((16, 16), 30, np.uint8)
    image[8:14, 2:8] = 255
    (parse,) = run.parse(image)
    presences = [found.presence for found in parse.objects]
    assert presences == pytest.approx(sorted(run.embed(image)[0], reverse=True))
    owned = {part for found in parse.objects for part in found.parts if part.owner == found.index}
    assert owned == {part for part in parse.parts if part.owner is not None} != set()
    (mirrored,) = run.parse(image[::-1, ::-1].copy())
    here, there = (np.mean([part.pose for part in p.parts], 0)[:, 2] for p in (parse, mirrored))
    assert here[0] < there[0] and here[1] > there[1]


def test_labels_never_touch_the_weights(tmp_path):
    images, labels = shapes(45)
    train((images, labels), "true")
    train((images, np.sort(labels)), "shuffled")
    train(images, "none")
    assert same_weights("true", "shuffled") and same_weights("true", "none")
    train(write_folder(tmp_path / "a", images, labels), "folder")
    train(write_folder(tmp_path / "b", images, np.sort(labels)), "shuffled-folder")
    assert same_weights("folder", "shuffled-folder")


def test_a_folder_without_labels(tmp_path):
    (tmp_path / "d").mkdir()
    for index, image in enumerate(shapes(30)[0]):
        Image.fromarray(image).save(f"d/{index}.png")
    run = train("d", report=True)
    assert run.evaluate().keys() == {"split", "count", "image_loss"}
    page = (run.path / "report.html").read_text()
    assert all(title in page for title in ("Templates", "Reconstructions", "Clusters", "A map"))


def test_ink_on_paper_is_learned_as_light_on_dark():
    images = shapes(30)[0]
    run = train(255 - images)
    assert_close(run.model.see(torch.ones(1, 1, 16, 16))[0], torch.zeros(1, 1, 20, 20))


@pytest.mark.parametrize("name", ["scae", "pcae"])
@pytest.mark.parametrize("preset", ["default", "paper", "official"])
@pytest.mark.parametrize("options", [{}, {"sobel": True, "coupled": True}])
def test_every_preset_takes_colour_of_any_size(name, preset, options):
    images = np.random.default_rng(0).integers(0, 256, (12, 13, 22, 3), dtype=np.uint8)
    run = train(images, name=name, steps=1, preset=preset, model=options)
    assert np.isfinite(run.embed(images)).all()
    assert len(run.parse(images[0])[0].parts) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": {"clusters": 20}}, "--model.clusters 10 or less"),
        ({"preset": "official", "model": {"stem": "9/2x8,9x8", "margin": 0}}, "--data.size 25"),
    ],
)
def test_what_cannot_work_is_refused_before_training(options, message):
    with pytest.raises(pw.SettingError, match=message):
        train(shapes(30), "run", **options)
    assert not Path("run").exists()
