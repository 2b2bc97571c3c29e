import math

import pytest
import torch
from torch.testing import assert_close

from partwhole.optim.optimizers import MuonAdamW, TensorFlowRMSProp, orthogonalised


def test_rmsprop_by_hand():
    weight = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimizer = TensorFlowRMSProp([weight], lr=0.1, epsilon=0.5)
    for gradient in 2.0, -1.0:
        weight.grad = torch.full_like(weight, gradient)
        optimizer.step()
    first = 0.1 * 2 / math.sqrt(1.3 + 0.5)
    second = 0.9 * first - 0.1 / math.sqrt(0.9 * 1.3 + 0.1 + 0.5)
    assert weight.item() == pytest.approx(-first - second)


@pytest.mark.parametrize("shape", [(16, 100), (100, 16)])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape):
    matrix = 37 * torch.randn(shape)
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalised(matrix) @ vh.T
    assert_close(core, torch.eye(16), atol=0.35, rtol=0)
    assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)


def test_other_groups_follow_torchs_adamw():
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    optimizers = (
        MuonAdamW([{"params": [ours]}], 0.1, 0.05),
        torch.optim.AdamW([theirs], 0.1, weight_decay=0.05),
    )
    for _ in range(4):
        ours.grad = theirs.grad = torch.randn(5)
        for optimizer in optimizers:
            optimizer.step()
    assert_close(ours, theirs)
