import pytest
import torch
from torch import nn
from torch.testing import assert_close

from partwhole import SettingError
from partwhole.nn import (
    MaskedDecoder,
    PrimaryCapsules,
    RoutedCapsules,
    Stem,
    capsule_length,
    margin_loss,
    reconstruction_loss,
)
from partwhole.ops import squash


def test_a_primary_capsule_is_channels_of_one_position():
    layer = PrimaryCapsules(3, types=2, dim=4, kernel_size=3, stride=1)
    features = torch.randn(2, 3, 5, 6)
    maps, poses = layer.conv(features), layer(features)
    assert poses.shape == (2, layer.count(5, 6), 4) == (2, 24, 4)
    row, column, kind = 2, 1, 1
    assert_close(poses[:, (row * 4 + column) * 2 + kind], squash(maps[:, 4:8, row, column]))


def test_a_feature_map_that_is_too_small_is_explained():
    with pytest.raises(ValueError, match="at least 9 x 9, but got 8 x 20"):
        PrimaryCapsules(1)(torch.zeros(1, 1, 8, 20))


def test_routing_keeps_nothing_between_calls():
    layer, poses = RoutedCapsules(6, 4, 3, 5), torch.randn(2, 6, 4)
    first = layer(poses)
    layer(torch.randn(7, 6, 4))
    again, couplings = layer(poses, return_couplings=True)
    assert torch.equal(first, again)
    assert_close(couplings.sum(2), torch.ones(2, 6))


@pytest.mark.parametrize(
    "sizes", [(1152, 8, 10, 16), (8, 4, 2, 4), (200, 16, 25, 8), (200, 16, 100, 8)]
)
def test_initial_lengths_neither_saturate_nor_vanish(sizes):
    poses = 0.5 * nn.functional.normalize(torch.randn(16, *sizes[:2]), dim=-1)
    assert 0.3 < capsule_length(RoutedCapsules(*sizes)(poses)).mean() < 0.85


def test_three_stacked_layers_learn_from_the_default_initialisation():
    sizes = [(24, 8, 16, 8), (16, 8, 12, 8), (12, 8, 4, 16)]
    stack = nn.Sequential(*(RoutedCapsules(*each) for each in sizes))
    prototypes = torch.randn(4, 24, 8)

    def draw():
        labels = torch.randint(4, (64,))
        return squash(0.3 * (prototypes[labels] + torch.randn(64, 24, 8))), labels

    optimizer = torch.optim.Adam(stack.parameters(), 1e-2)
    for _ in range(100):
        poses, labels = draw()
        optimizer.zero_grad()
        margin_loss(capsule_length(stack(poses)), labels).backward()
        optimizer.step()
    poses, labels = draw()
    assert (capsule_length(stack(poses)).argmax(1) == labels).float().mean() > 0.95


def test_the_length_of_a_zero_capsule_has_a_finite_gradient():
    capsules = torch.zeros(1, 2, 4, requires_grad=True)
    margin_loss(capsule_length(capsules), torch.tensor([0])).backward()
    assert not capsules.grad.any()


def test_lengths_are_summed_in_float32():
    assert capsule_length(torch.tensor([3e4, 4e4], dtype=torch.float16)) == pytest.approx(5e4)


@pytest.mark.parametrize(("length", "want"), [(0.0, 0.81), (0.5, 0.88)])
def test_margin_loss_by_hand(length, want):
    assert margin_loss(torch.full((3, 10), length), torch.tensor([0, 4, 9])) == pytest.approx(want)


def test_two_classes_can_both_be_present():
    assert margin_loss(torch.tensor([[0.95, 0.9, 0.05]]), torch.tensor([[1, 1, 0]])) == 0


def test_reconstruction_error_is_summed_over_pixels():
    assert reconstruction_loss(torch.zeros(5, 1, 28, 28), torch.full((5, 1, 28, 28), 0.5)) == 196


def test_the_decoder_sees_the_chosen_capsule_or_else_the_longest():
    decoder = MaskedDecoder(3, 2, (2, 4, 5), hidden=(8,))
    seen = []
    decoder.layers.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].tolist()))
    capsules = torch.tensor([[[1.0, 2], [5, 6], [3, 4]]])
    assert decoder(capsules).shape == (1, 2, 4, 5)
    decoder(capsules, torch.tensor([2]))
    assert seen == [[[0, 0, 5, 6, 0, 0]], [[0, 0, 0, 0, 3, 4]]]


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("size", [(28, 28), (31, 47)])
def test_a_stem_knows_its_output_size(padded, size):
    stem = Stem(2, "3x4p, 4x5, 5/2X6", padded=padded)
    assert stem(torch.rand(2, 2, *size)).shape == (2, 6, *stem.output_size(*size))


def test_a_stem_without_batch_norm_is_the_same_in_training():
    stem, images = Stem(1, "3/2x4,3/2x4,3x4", batch_norm=False), torch.rand(37, 1, 12, 12)
    assert_close(stem.train()(images), stem.eval()(images))


def test_a_malformed_stem_is_explained():
    with pytest.raises(SettingError, match="'pool' in the stem"):
        Stem(1, "3x4,pool")
