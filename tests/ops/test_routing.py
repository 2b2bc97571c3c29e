import math
import multiprocessing
from functools import partial

import pytest
import torch
from samples import errors_against_float64
from torch.testing import assert_close

from partwhole.nn import RoutedCapsules
from partwhole.ops import backends, dynamic_routing, routing_couplings, squash

BACKENDS = ["fused", "reference"]


def problem(batch=5, parts=7, part_dim=4, wholes=3, whole_dim=6):
    poses = squash(torch.randn(batch, parts, part_dim))
    weight = RoutedCapsules(parts, part_dim, wholes, whole_dim).weight.detach()
    return poses, weight, 0.1 * torch.randn(wholes, whole_dim)


def route(poses, weight, bias, **options):
    return dynamic_routing(poses, weight, bias=bias, **options)


def procedure_1(poses, weight, bias, iterations, leaky):
    """The paper's procedure for one sample, in loops."""
    parts, wholes = range(weight.shape[0]), range(weight.shape[1])
    votes = [[weight[i, j] @ poses[i] for j in wholes] for i in parts]
    logits = [[0.0 for _ in wholes] for _ in parts]
    for _ in range(iterations):
        shares = [[math.exp(b) / (leaky + sum(map(math.exp, row))) for b in row] for row in logits]
        totals = [sum(shares[i][j] * votes[i][j] for i in parts) + bias[j] for j in wholes]
        outputs = [(s @ s) / (1 + s @ s) * s / (s @ s).sqrt() for s in totals]
        logits = [[logits[i][j] + float(votes[i][j] @ outputs[j]) for j in wholes] for i in parts]
    return torch.stack(outputs), torch.tensor(shares, dtype=torch.float64)


@pytest.mark.parametrize("leaky", [False, True])
@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_the_reference_is_the_papers_procedure(iterations, leaky):
    poses, weight, bias = (tensor.double() for tensor in problem())
    options = {"iterations": iterations, "bias": bias, "leaky": leaky}
    wholes, couplings = procedure_1(poses[2], weight, bias, iterations, leaky)
    assert_close(dynamic_routing(poses, weight, **options)[2], wholes)
    assert_close(routing_couplings(poses, weight, **options)[2], couplings)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "sizes",
    [
        (0, 3, 8, 2, 16),
        (1, 1, 1, 1, 1),
        (1, 40, 8, 10, 16),
        (2, 150, 16, 19, 4),
        (150, 77, 8, 2, 16),
        (17, 70, 8, 3, 5),
        (33, 19, 16, 7, 9),
        (9, 35, 13, 11, 3),
        (3, 2, 3, 40, 2),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"iterations": 1},
        {"leaky": True},
        {"iterations": 2},
        {"detach": True},
        {"iterations": 1, "detach": True, "leaky": True},
    ],
)
def test_fused_matches_float64(each_level, sizes, options):
    assert max(errors_against_float64(partial(route, **options), problem(*sizes))) < 1e-5


@pytest.mark.kernel
def test_fused_matches_float64_over_five_iterations(each_level):
    """Routing amplifies rounding error about threefold in each iteration, in any float32 code."""
    errors = errors_against_float64(partial(route, iterations=5), problem(9, 35, 13, 11, 3))
    assert max(errors) < 1e-4


def test_fused_matches_float64_at_the_papers_size():
    assert max(errors_against_float64(route, problem(16, 1152, 8, 10, 16))) < 1e-5


@pytest.mark.kernel
def test_strided_inputs(each_level):
    strided = [tensor.mT.contiguous().mT for tensor in problem()]
    assert max(errors_against_float64(route, strided)) < 1e-5


@pytest.mark.kernel
def test_results_do_not_depend_on_the_thread_count(each_level, threads):
    inputs = [tensor.requires_grad_() for tensor in problem(20, 100, 8, 5, 16)]
    results = []
    for count in 1, 3:
        threads(count)
        wholes = route(*inputs, backend="fused")
        results.append([wholes, *torch.autograd.grad(wholes, inputs, wholes.detach())])
    assert all(map(torch.equal, *results))


@pytest.mark.kernel
def test_the_kernel_checks_shapes_itself(each_level):
    poses, weight, bias = problem()
    with pytest.raises(ValueError, match="poses has the wrong shape"):
        torch.ops.partwhole.dynamic_routing(poses[:, 1:], weight, bias, 3, False, False)


def test_each_parts_couplings_sum_to_one():
    poses, weight, _ = problem(parts=5, wholes=3)
    couplings = routing_couplings(poses, weight)
    assert_close(couplings.sum(2), torch.ones(5, 5))
    assert couplings.std() > 0.01
    assert (routing_couplings(poses, weight, leaky=True).sum(2) < 1).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_iteration_is_uniform(backend):
    poses, weight, _ = problem(wholes=3)
    want = squash(torch.einsum("ijdk,bik->bjd", weight, poses) / 3)
    assert_close(dynamic_routing(poses, weight, 1, backend), want)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sample_is_routed_alone(backend):
    poses, weight, _ = problem(batch=20)
    together = dynamic_routing(poses, weight, backend=backend)
    assert_close(dynamic_routing(poses[11:12], weight, backend=backend), together[11:12])
    assert_close(dynamic_routing(poses.flip(0), weight, backend=backend), together.flip(0))


def test_gradients_flow_through_every_iteration_unless_detached():
    poses, weight, _ = (tensor.double().requires_grad_() for tensor in problem(2, 3, 2, 2, 2))
    assert torch.autograd.gradcheck(dynamic_routing, (poses, weight))
    fixed = routing_couplings(poses, weight).detach()
    want = squash(torch.einsum("bij,ijdk,bik->bjd", fixed, weight, poses))
    got = dynamic_routing(poses, weight, detach=True)
    assert_close(*(torch.autograd.grad(wholes.sum(), weight) for wholes in (got, want)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_zero_capsules_give_zeros_and_huge_ones_stay_finite(backend):
    poses, weight, _ = problem()
    poses[0], poses[1] = 0, 1e4
    wholes = dynamic_routing(poses.requires_grad_(), weight.requires_grad_(), backend=backend)
    gradients = torch.autograd.grad(wholes.sum(), (poses, weight))
    assert not wholes[0].any() and not gradients[0][0].any()
    assert all(tensor.isfinite().all() for tensor in (wholes, *gradients))


def test_nan_reaches_its_own_sample_only():
    poses, weight, _ = problem()
    poses[1, 2, 0] = torch.nan
    wholes = dynamic_routing(poses, weight, backend="fused")
    assert wholes.isnan().flatten(1).all(1).tolist() == [False, True, False, False, False]


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_weight_is_never_copied_for_each_sample(backend):
    poses, weight, _ = problem(32, 64, 8, 10, 16)
    with torch.profiler.profile(profile_memory=True) as profile:
        dynamic_routing(poses, weight.requires_grad_(), backend=backend).sum().backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    votes = 4 * 32 * 64 * 10 * 16
    assert 0 < largest <= (votes if backend == "reference" else votes / 2)


def test_a_mismatch_names_both_shapes():
    with pytest.raises(ValueError, match=r"\[batch, 7, 4\].*\[5, 6, 4\]"):
        dynamic_routing(torch.zeros(5, 6, 4), problem()[1])


def _route_in_worker(poses, weight, queue):
    torch.set_num_threads(1)  # As DataLoader workers do.
    queue.put(dynamic_routing(poses, weight, backend="fused").tolist())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_can_route():
    poses, weight, _ = problem(20, 40)
    want = dynamic_routing(poses, weight, backend="fused")
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=_route_in_worker, args=(poses, weight, queue), daemon=True).start()
    assert queue.get(timeout=30) == want.tolist()


def test_auto_is_fused_on_the_cpu(monkeypatch):
    called = []
    monkeypatch.setattr(backends._kernels, "routing_forward", lambda *a: called.append(a))
    dynamic_routing(*problem()[:2])
    assert len(called) == 1
