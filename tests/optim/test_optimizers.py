import math

import numpy as np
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


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (20, 5)])
def test_whole_muon_steps_against_a_singular_value_decomposition(shape):
    """Newton-Schulz iteration is an odd polynomial of each singular value."""
    weight = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    optimizer = MuonAdamW([{"params": [weight], "muon": True}], lr=0.1, weight_decay=0.05)
    want, momentum = weight.detach().numpy().reshape(shape[0], -1).copy(), 0
    for _ in range(3):
        weight.grad = torch.randn_like(weight)
        optimizer.step()
        gradient = weight.grad.numpy().reshape(want.shape)
        momentum = 0.9 * momentum + gradient
        u, values, vh = np.linalg.svd(gradient + 0.9 * momentum, full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        want = (1 - 0.1 * 0.05) * want - 0.1 * 0.2 * max(want.shape) ** 0.5 * (u * values) @ vh
    assert weight.detach().numpy().reshape(want.shape) == pytest.approx(want, abs=1e-6)
