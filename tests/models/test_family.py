"""The other routings, matrix capsules, Efficient-CapsNet, and several objects at once."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import build, shapes, train_tiny
from torch.testing import assert_close

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import open_data
from partwhole.datasets.named import NAMED
from partwhole.figures import trees
from partwhole.models.base import count_parameters
from partwhole.nn import RoutedCapsules, routing, spread_loss
from partwhole.tasks.tag import Tag


def test_published_parameter_counts():
    efficient = build("efficient-capsnet", preset="paper")
    assert (
        count_parameters(efficient) - sum(p.numel() for p in efficient.decoder.parameters())
        == 161_824
    )
    assert count_parameters(build("matrix-capsnet", (1, 32, 32), 5, "paper")) == 315_850
    assert count_parameters(build("matrix-capsnet", (1, 32, 32), 5, "paper-small")) == 67_018


def test_the_pooling_is_a_depthwise_convolution():
    model, images = build("efficient-capsnet", preset="paper").eval(), torch.rand(2, 1, 28, 28)
    kernels = model.depthwise.permute(2, 0, 1)[:, None]
    pooled = torch.nn.functional.conv2d(
        model.stem(images), kernels, model.depthwise_bias, groups=128
    )
    length = (s := pooled.view(2, 16, 8)).norm(dim=2, keepdim=True)
    assert_close(model.parts(images), (1 - (-length).exp()) * s / length)


def test_self_attention_equals_the_sum_over_all_pairs_of_parts():
    layer = RoutedCapsules(5, 3, 4, 6, routing="self-attention").double()
    torch.nn.init.normal_(layer.algorithm.prior)
    poses = torch.randn(2, 5, 3).double()
    votes = torch.einsum("ijdk,bik->bijd", layer.weight, poses)
    couplings = (torch.einsum("bijd,bkjd->bikj", votes, votes).sum(2) / 6**0.5).softmax(2)
    totals = torch.einsum("bij,bijd->bjd", couplings + layer.algorithm.prior, votes)
    length = totals.norm(dim=2, keepdim=True)
    assert_close(layer(poses), (1 - (-length).exp()) * totals / length)


def test_spread_loss_by_hand():
    loss = spread_loss(torch.tensor([[0.8, 0.5, 0.1]]), torch.tensor([0]), margin=0.6)
    assert float(loss) == pytest.approx(0.3**2)


def test_convolutional_capsules_route_each_patch_alone():
    layer, grid = (
        pw.nn.ConvCapsules(2, 3, 4, 5, kernel_size=2, stride=2),
        torch.randn(1, 4, 6, 2, 3),
    )
    assert_close(layer(grid)[:, 1, 2], layer.routed(grid[:, 2:4, 4:6].reshape(1, 8, 3)))


def test_added_coordinates_are_the_centres_of_the_receptive_fields():
    # The four fields of 17 pixels start 4 apart, so the first has its centre at 8.5.
    model = build("matrix-capsnet", (1, 32, 32), 5, "paper-small")
    assert (32 * model.centres[:4, 1]).tolist() == [8.5, 12.5, 16.5, 20.5]


def test_support_adds_up_to_the_length_of_each_total():
    votes, couplings = torch.randn(2, 5, 3, 4), torch.rand(2, 5, 3)
    totals = torch.einsum("bij,bijd->bjd", couplings, votes)
    assert_close(trees.support(votes, [couplings])[:, 0].sum(1), totals.norm(dim=2))


@pytest.mark.parametrize(
    ("name", "model"),
    [("capsnet", {"routing": way}) for way in ("em", "self-attention", "Uniform")]
    + [("efficient-capsnet", {}), ("matrix-capsnet", {})],
)
def test_each_learns_and_scores_items_alone(name, model):
    x, y = shapes(150)
    run = train_tiny(name, (x, y), model, {"augment": "none"}, steps=120, batch_size=16, lr=0.02)
    assert run.evaluate()["accuracy"] > 0.75
    assert np.allclose(run.embed(x[:5])[:1], run.embed(x[:1]), atol=1e-4)


class Loudest(pw.nn.Routing):
    def forward(self, votes, presence):
        couplings = votes.norm(dim=3).softmax(2)
        return pw.nn.Routed(pw.ops.squash((couplings[..., None] * votes).sum(1)), [couplings])


def test_an_algorithm_from_another_package_trains_and_reports(monkeypatch):
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        f"[partwhole.routings]\nloudest = {__name__}:Loudest\n"
    )
    with monkeypatch.context() as installed:
        installed.syspath_prepend(Path.cwd())
        run = train_tiny("capsnet", model={"routing": "loudest"})
        assert isinstance(pw.load(run.path).model.routing.algorithm, Loudest)
        assert "Parts and wholes" in run.report().read_text(encoding="utf-8")
    with pytest.raises(pw.SettingError, match="Unknown routing 'loudest'"):
        pw.load(run.path)
    with pytest.raises(ValueError, match="built in"):
        routing.register_routing("EM", Loudest)


@pytest.fixture
def digits():
    """A few of the bundled digits, where the named sets look for MNIST."""
    (folder := Path("cache/mnist")).mkdir(parents=True)
    items = NAMED["mnist-mini"]()[::13]
    for prefix, own in ("train", items[:250]), ("t10k", items[250:300]):
        images, labels = (
            b"".join(i.content.tobytes() for i in own),
            bytes(int(i.label) for i in own),
        )
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(struct.pack(">4I", 2051, len(own), 28, 28) + images)
        )
        (folder / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(
            gzip.compress(struct.pack(">2I", 2049, len(own)) + labels)
        )


def test_overlapping_digits_keep_their_parts_apart_and_are_drawn_anew(digits):
    data = open_data("multimnist", ImageKind)
    assert data.fingerprint == open_data("multimnist", ImageKind).fingerprint
    used = {
        part: {image.tobytes() for i in data.items if i.split == part for image, _ in i.layers}
        for part in ("train", "validation", "test")
    }
    assert sum(map(len, used.values())) == len(set.union(*used.values())) == 300
    train = data.subset(data.indices("train"))
    form = ImageKind(1, 36, 36, augment="place")
    source = Tag(form, objects=2).load(train, data.classes, torch.device("cpu"))
    first, second = (source.batch(torch.arange(40), augment=True) for _ in range(2))
    assert not torch.equal(first.labels, second.labels) and (first.labels.sum(1) == 2).all()
    assert_close(first.inputs, first.layers.sum(1).clamp(max=1))
    for marks, layers in zip(first.labels, first.layers, strict=True):
        for label, layer in zip(marks.nonzero()[:, 0].tolist(), layers, strict=True):
            inks = {int(i.layers[0][0].sum()) for i in train.items if i.layers[0][1] == str(label)}
            assert int((255 * layer).round().sum()) in inks


def test_accuracy_on_overlapping_digits_needs_both(digits):
    run = train_tiny("capsnet", "multimnist", steps=30)
    test = [item for item in NAMED["multimnist"]() if item.split == "test"]
    said = [set(row["labels"]) for row in run.predict([item.content for item in test])]
    assert {len(labels) for labels in said} == {2}
    both = np.mean([labels == set(item.labels) for labels, item in zip(said, test, strict=True)])
    assert run.evaluate()["accuracy"] == pytest.approx(both)
    assert "Pulled apart" in run.report().read_text(encoding="utf-8")


def test_the_affine_protocol_trains_on_shifts_alone(digits):
    assert train_tiny("cnn", "mnist-affine").record.preprocessing.augment == "place"
    items = NAMED["mnist-affine"]()
    is_shifted = [
        (i.split, np.array_equal(i.content[i.content > 0], i.layers[0][0][i.layers[0][0] > 0]))
        for i in items
    ]
    assert set(is_shifted) == {("train", True), ("validation", True), ("test", False)}


@pytest.mark.parametrize(("side", "grid"), [(6, 2), (12, 1), (28, 3), (40, 2), (45, 3), (64, 3)])
def test_the_classes_of_matrix_capsules_read_a_small_grid(side, grid):
    assert len(build("matrix-capsnet", (1, side, side)).centres) == grid**2
