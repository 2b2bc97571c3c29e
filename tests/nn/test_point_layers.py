import pytest
import torch
from torch.testing import assert_close

from partwhole.nn import FeatureSpatialCapsules, MultiScaleGrouping, SoftClusters, shuffle_scales
from partwhole.nn.grouping import interpolate
from partwhole.ops import dynamic_routing, routing_couplings


def test_shuffling_interleaves():
    assert shuffle_scales([torch.tensor([0, 1]), torch.tensor([10, 11])]).tolist() == [0, 10, 1, 11]


@pytest.mark.parametrize("widths", [(5,), (5, 6)])
def test_grouping_is_an_mlp_on_each_neighbour_then_the_maximum(widths):
    layer = MultiScaleGrouping(2, (3, 6), widths, bias=True).eval()
    points, features = torch.randn(1, 20, 3), torch.randn(1, 20, 2)
    order = (points[0] - points[0, 4]).norm(dim=1).argsort()
    for scale, k in enumerate((3, 6)):
        described = torch.cat([features[0], points[0] - points[0, 4]], 1)[order[:k]]
        want = layer.rest[scale](layer.first[scale](described)).amax(0)
        assert_close(layer(points, points[:, :7], features)[scale][0, 4], want)


@pytest.mark.parametrize("assignment", ["learned", "gaussian"])
def test_clusters_sum_weighted_offsets(assignment):
    layer, rows = SoftClusters(4, 3, assignment), torch.randn(2, 10, 4)
    summed, shares = layer(rows)
    assert_close(summed, (shares[..., None] * (rows[:, :, None] - layer.centres)).sum(1))
    assert_close(shares.sum(2), torch.ones(2, 10))
    if assignment == "gaussian":
        normal = torch.distributions.Normal(layer.centres, (layer.log_variance / 2).exp())
        assert_close(shares, normal.log_prob(rows[:, :, None]).sum(3).softmax(2))


def test_capsules_ignore_the_order_of_rows_and_follow_positions():
    layer, rows, centres = (
        FeatureSpatialCapsules(6, 4, 8, 4).eval(),
        torch.randn(2, 10, 6),
        torch.randn(2, 5, 3),
    )
    capsules = layer(rows, centres).capsules
    assert capsules.shape == (2, layer.count, 4) and (capsules.norm(dim=2) < 1).all()
    assert_close(layer(rows.flip(1), centres.flip(1)).capsules, capsules)
    assert (layer(rows, centres + 1).capsules - capsules).abs().max() > 0.01


def test_interpolation_by_hand():
    centres = torch.tensor([[[1.0, 0, 0], [2, 0, 0], [-2, 0, 0], [9, 0, 0]]])
    features = torch.tensor([[[6.0], [12], [0], [100]]])
    assert_close(interpolate(features, centres, torch.zeros(1, 1, 3)), torch.tensor([[[6.0]]]))
    assert_close(interpolate(features, centres, centres), features)


@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("has_prior", [False, True])
def test_one_iteration_as_a_single_product_is_the_definition(leaky, has_prior):
    poses, weight, prior = (
        torch.randn(s).double().requires_grad_() for s in ((3, 5, 4), (5, 2, 6, 4), (5, 2))
    )
    options = {
        "leaky": leaky,
        "prior": prior if has_prior else None,
        "bias": torch.randn(2, 6).double(),
    }
    ours, defined = (
        dynamic_routing(poses, weight, 1, backend, **options) for backend in ("auto", "reference")
    )
    assert_close(ours, defined)
    leaves = [poses, weight, *[prior] * has_prior]
    assert_close(*(torch.autograd.grad(result.sum(), leaves) for result in (ours, defined)))


def test_a_prior_decides_the_first_couplings():
    prior = torch.tensor([[1.0, 3.0]]).log()
    couplings = routing_couplings(torch.rand(1, 1, 2), torch.rand(1, 2, 2, 2), 1, prior=prior)
    assert_close(couplings, torch.tensor([[[0.25, 0.75]]]))
