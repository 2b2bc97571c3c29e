import itertools

import pytest
import torch
from torch.testing import assert_close

from partwhole.ops import match_nearby

pytestmark = pytest.mark.kernel


def drawn(batch, rows, columns, dim, chosen=3):
    wholes = torch.randint(-127, 128, (4, rows, columns, dim), dtype=torch.int8)
    parts = torch.randn(batch, dim, rows, columns).movedim(1, 3)
    return parts, wholes, torch.rand(dim) / 60, torch.randint(4, (batch, chosen))


@pytest.mark.parametrize("shape", [(2, 7, 9, 37), (1, 1, 13, 16), (3, 6, 1, 1), (0, 3, 3, 8)])
@pytest.mark.parametrize("reach", [0, 1, 2, 3, 20])
def test_the_kernel_matches_float64(each_level, shape, reach):
    parts, wholes, steps, chosen = drawn(*shape)
    got = match_nearby(parts, wholes, steps, chosen, reach, "fused")
    want = match_nearby(parts.double(), wholes, steps, chosen, reach, "reference")
    assert_close(got, want.float(), atol=1e-5, rtol=1e-5)


def test_the_reference_is_the_formula():
    parts, wholes, steps, chosen = drawn(1, 4, 5, 3, chosen=1)
    want = torch.full((4, 5), torch.inf)
    for p, q in itertools.product(itertools.product(range(4), range(5)), repeat=2):
        if max(abs(p[0] - q[0]), abs(p[1] - q[1])) <= 1:
            want[p] = min(want[p], (parts[0][p] - steps * wholes[chosen[0, 0]][q]).norm())
    assert_close(match_nearby(parts, wholes, steps, chosen, 1, "reference")[0, 0], want)


def test_the_result_does_not_depend_on_threads(each_level, threads):
    given, results = drawn(3, 8, 8, 24), []
    for count in 1, 3:
        threads(count)
        results.append(match_nearby(*given, 2, "fused"))
    assert torch.equal(*results)


def test_a_part_that_is_not_a_number_stays_one(each_level):
    parts, *others = drawn(1, 5, 5, 8)
    parts[0, 2, 2, 0] = torch.nan
    assert match_nearby(parts, *others, 1, backend="fused")[0, :, 2, 2].isnan().all()


def test_wrong_shapes_and_indices_are_refused(each_level):
    parts, wholes, steps, chosen = drawn(1, 5, 5, 8)
    with pytest.raises(ValueError, match="out of range"):
        match_nearby(parts, wholes, steps, chosen + 4, 1, backend="fused")
    with pytest.raises(ValueError, match=r"\[4, 5, 4, 8\]"):
        match_nearby(parts, wholes[:, :, :4], steps, chosen, 1)
