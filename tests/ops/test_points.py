import numpy as np
import pytest
import torch
from samples import errors_against_float64
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from partwhole.ops import chamfer_distance, farthest_points, nearest_neighbors, neighbor_max

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("each_level")]

CLOUDS = {
    "plain": lambda: torch.randn(3, 203, 3),
    "ties": lambda: torch.randint(4, (2, 301, 3)).float(),
    "far": lambda: torch.randint(4000, (2, 150, 3)) / 16 + 1e6,
    "one place": lambda: torch.ones(1, 700, 3),
    "flat": lambda: torch.randn(1, 2, 1100).mT,
    "wide": lambda: torch.randn(2, 17, 5),
    "no batch": lambda: torch.zeros(0, 20, 3),
}


@pytest.fixture(params=CLOUDS)
def cloud(request):
    return CLOUDS[request.param]()


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_each_chosen_point_is_the_farthest_and_new(cloud, backend):
    count = min(cloud.shape[1], 90)
    for points, chosen in zip(cloud.double(), farthest_points(cloud, count, backend), strict=True):
        assert chosen[0] == 0 and len(chosen.unique()) == count
        gaps = np.minimum.accumulate(cdist(points[chosen], points))
        assert gaps[np.arange(count - 1), chosen[1:]] == pytest.approx(gaps[:-1].max(1), rel=1e-6)


@pytest.mark.parametrize("k", [1, 7, 16, 1000])
def test_neighbours_are_the_nearest_in_order_with_ties_by_index(cloud, k):
    k, queries = min(k, cloud.shape[1]), cloud[:, ::9]
    found = nearest_neighbors(cloud, queries, k, "fused")
    assert torch.equal(found, nearest_neighbors(cloud, queries, k, "reference"))
    for points, asked, places in zip(cloud.double(), queries.double(), found.numpy(), strict=True):
        exact = cdist(asked, points)
        assert np.allclose(
            np.take_along_axis(exact, places, 1), np.sort(exact)[:, :k], rtol=1e-6, atol=0
        )
        if (exact**2).round(6).max() < 100 and (points == points.round()).all():
            assert (places == exact.argsort(kind="stable")[:, :k]).all()


def test_the_kernel_breaks_ties_as_the_reference_does(cloud):
    start = torch.randint(cloud.shape[1], cloud.shape[:1])
    chosen = (
        farthest_points(cloud, cloud.shape[1], b, start=start) for b in ("fused", "reference")
    )
    assert torch.equal(*chosen)


def test_chamfer_distance_is_scipys(cloud):
    other = cloud[:, ::3].flip(2) + 0.25
    want = [
        (d := cdist(a, b)).min(0).mean() + d.min(1).mean()
        for a, b in zip(cloud.double(), other.double(), strict=True)
    ]
    assert chamfer_distance(cloud, other, "fused").tolist() == pytest.approx(want, rel=1e-5)


def test_chamfer_gradients():
    assert (
        max(
            errors_against_float64(chamfer_distance, [torch.randn(3, 50, 3), torch.randn(3, 21, 3)])
        )
        < 1e-5
    )
    same = torch.randn(1, 9, 3, requires_grad=True)
    (distance := chamfer_distance(same, same.detach(), "fused")).backward()
    assert distance == 0 and not same.grad.any()


@pytest.mark.parametrize("width", [1, 16, 37])
def test_neighbor_max_against_float64(width):
    near = torch.randint(20, (2, 7, 5))
    features = torch.randint(-3, 3, (2, 20, width)).float()
    assert (
        max(errors_against_float64(lambda f, backend: neighbor_max(f, near, backend), [features]))
        < 1e-6
    )
    assert_close(neighbor_max(features, near, "fused")[1, 3], features[1, near[1, 3]].amax(0))


def test_results_do_not_depend_on_threads(threads):
    cloud, results = torch.randn(5, 600, 3), []
    for count in 1, 3:
        threads(count)
        results.append(
            [
                farthest_points(cloud, 50),
                nearest_neighbors(cloud, cloud, 9),
                chamfer_distance(cloud, -cloud),
            ]
        )
    assert all(map(torch.equal, *results))


def test_nan_never_gives_an_index_out_of_range():
    cloud = torch.randn(2, 37, 3).where(torch.rand(2, 37, 3) < 0.5, torch.nan)
    for found in farthest_points(cloud, 37, "fused"), nearest_neighbors(cloud, cloud, 37, "fused"):
        assert torch.equal(found.sort().values, torch.arange(37).expand_as(found))
    assert chamfer_distance(cloud, cloud, "fused").isnan().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: farthest_points(x, 6), "from 1 to the 5 points"),
        (lambda x: nearest_neighbors(x, x, 0), "from 1 to the 5 points"),
        (lambda x: nearest_neighbors(x, x[:1], 1), "one batch and dim"),
        (lambda x: chamfer_distance(x, x[:, :0]), "empty cloud"),
        (lambda x: farthest_points(x, 2, start=torch.tensor([0, 5])), "out of range"),
        (lambda x: neighbor_max(x, torch.full((2, 1, 1), -1)), "out of range"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(2, 5, 3))


def test_opcheck():
    x, ops = torch.randn(2, 9, 3), torch.ops.partwhole
    calls = {
        ops.farthest_points: (x, torch.tensor([0, 1]), 4),
        ops.nearest_neighbors: (x, x, 3),
        ops.mutual_nearest: (x, x[:, :4]),
        ops.neighbor_max: (x.clone().requires_grad_(), torch.randint(9, (2, 4, 3))),
    }
    for op, arguments in calls.items():
        checks = torch.library.opcheck(op, arguments, test_utils=("test_schema", "test_faketensor"))
        assert set(checks.values()) == {"SUCCESS"}
