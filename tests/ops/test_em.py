import math
from functools import partial

import pytest
import torch
from samples import errors_against_float64, relative_error
from torch.testing import assert_close

from partwhole.nn import MatrixCapsules, MatrixGrid
from partwhole.ops import em_routing


def procedure_1(poses, presence, layer):
    """The paper's procedure for one sample, in loops. A whole is (row, column, type)."""
    rows, columns, types = presence.shape
    weight, beta_a, beta_u = (p.detach().double() for p in layer.parameters())
    k, s, votes = layer.kernel_size, layer.stride, {}
    for part in torch.cartesian_prod(*map(torch.arange, presence.shape)).tolist():
        r, c, t = part = tuple(part)
        for j in range(weight.shape[1]):
            if k is None:
                vote = poses[part] @ weight[t, j]
                vote[0, 3] += (r + 0.5) / rows
                vote[1, 3] += (c + 0.5) / columns
                votes[part, (0, 0, j)] = vote.flatten()
                continue
            for y in range((rows - k) // s + 1):
                for x in range((columns - k) // s + 1):
                    if 0 <= r - y * s < k and 0 <= c - x * s < k:
                        slot = ((r - y * s) * k + c - x * s) * types + t
                        votes[part, (y, x, j)] = (poses[part] @ weight[slot, j]).flatten()
    wholes = sorted({whole for _, whole in votes})
    logs = dict.fromkeys(votes, 0.0)
    for t in range(1, layer.iterations + 1):
        shares = {
            (i, j): 1 / sum(math.exp(min(logs[e] - logs[i, j], 700)) for e in votes if e[0] == i)
            for i, j in votes
        }
        means, activations = [], []
        for j in wholes:
            w = {i: shares[i, j] * presence[i] for i, other in votes if other == j}
            mass = sum(w.values()) + 1e-7
            mean = sum(w[i] * votes[i, j] for i in w) / mass
            variance = sum(w[i] * (votes[i, j] - mean) ** 2 for i in w) / mass + 5e-4
            cost = mass * (beta_u[j[2]] + 0.5 * variance.log()).sum()
            active = torch.sigmoid(0.01 * (1 - 0.95**t) * (beta_a[j[2]] - cost))
            for i in w:
                terms = (2 * math.pi * variance).log() + (votes[i, j] - mean) ** 2 / variance
                logs[i, j] = float(active.log() - 0.5 * terms.sum())
            means.append(mean), activations.append(active)
    return torch.stack(means), torch.stack(activations)


@pytest.mark.parametrize("backend", ["fused", "reference"])
@pytest.mark.parametrize("iterations", [1, 2, 3])
@pytest.mark.parametrize(("kernel", "stride"), [(None, 1), (3, 1), (3, 2)])
def test_the_layer_is_the_papers_procedure(backend, iterations, kernel, stride):
    layer = MatrixCapsules(3, 2, kernel, stride, iterations, normalised=False, backend=backend)
    for beta in layer.activate.parameters():
        torch.nn.init.normal_(beta, std=5)
    grid = MatrixGrid(torch.randn(2, 4, 5, 3, 4, 4), torch.rand(2, 4, 5, 3))
    means, activations = procedure_1(grid.poses[1].double(), grid.presence[1].double(), layer)
    got = layer(grid)
    assert relative_error(got.poses[1].reshape(-1, 16), means) < 1e-5
    assert relative_error(got.presence[1].flatten(), activations) < 1e-5


def activate(iteration, mass, variance):
    return 0.1 * (mass - variance.log().sum(3)) / iteration


def route(poses, presence, weight, **options):
    mean, logit = em_routing(poses, presence, weight, activate, **options)
    return torch.cat([mean, logit[..., None]], 3)


def problem(batch=3, parts=12, rows=4, part_dim=4, whole_dim=4, slots=3, types=2):
    weight = 0.5 * torch.randn(slots, types, part_dim, whole_dim)
    return torch.randn(batch, parts, rows, part_dim), torch.rand(batch, parts), weight


@pytest.mark.kernel
@pytest.mark.parametrize(
    "sizes",
    [(0,), (1,), (19,), (3, 12, 1, 8, 16, 6, 3), (35, 12, 2, 3, 5, 2, 5), (70, 12, 1, 1, 1, 1, 1)],
)
@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize("detach", [False, True])
def test_fused_matches_float64(each_level, sizes, wired, detach):
    inputs = problem(*sizes)
    options = {"sharpness": 0.1, "floor": 0.01, "detach": detach}
    if wired:  # Places overlap, and none sees the last part.
        options["wiring"] = torch.stack([torch.arange(6), torch.arange(2, 8), torch.arange(5, 11)])
        options["offsets"] = torch.randn(6, inputs[0].shape[2] * inputs[2].shape[3])
    assert max(errors_against_float64(partial(route, **options), inputs)) < 1e-5


def test_a_part_is_shared_over_every_place_that_sees_it():
    wiring, couplings = torch.stack([torch.arange(9), torch.arange(3, 12)]), []
    route(*problem(), wiring=wiring, couplings=couplings)
    assert len(couplings) == 3
    assert_close(couplings[0][0, 0, :, 0], torch.tensor([1 / 2] * 3 + [1 / 4] * 6))
    totals = torch.zeros(3, 12).index_add(1, wiring.flatten(), couplings[2].sum(3).flatten(1))
    assert_close(totals, torch.ones(3, 12))


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_a_lone_part_and_absent_parts_stay_finite(backend):
    poses, presence, weight = (t.requires_grad_() for t in problem(parts=1, slots=1))
    result = route(poses * 100, presence * torch.tensor([[0], [1], [1]]), weight, backend=backend)
    gradients = torch.autograd.grad(result.sum(), (poses, presence, weight))
    assert all(tensor.isfinite().all() for tensor in (result, *gradients))


@pytest.mark.kernel
def test_results_do_not_depend_on_the_thread_count(each_level, threads):
    inputs, results = [tensor.requires_grad_() for tensor in problem(20)], []
    for count in 1, 3:
        threads(count)
        wholes = route(*inputs, backend="fused")
        results.append([wholes, *torch.autograd.grad(wholes, inputs, wholes.detach())])
    assert all(map(torch.equal, *results))


@pytest.mark.kernel
def test_wiring_out_of_range_is_refused(each_level):
    with pytest.raises(ValueError, match="out of range"):
        route(*problem(), wiring=torch.tensor([[0, 1, 12]]), backend="fused")
