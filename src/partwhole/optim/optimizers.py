"""Optimisers that torch lacks."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.optim.adamw import adamw


def orthogonalised(matrix: Float[Tensor, "rows columns"]) -> Float[Tensor, "rows columns"]:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class MuonAdamW(torch.optim.Optimizer):
    """Muon (Jordan and others, 2024) for groups marked "muon", and AdamW for the others.

    Muon orthogonalises the momentum of a weight, which makes convolutions learn in fewer steps.
    Its update is scaled to AdamW's usual size, so one rate serves both. torch's own Muon takes no
    convolutions and works in bfloat16, which most processors emulate.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "muon": False})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            update = self._muon if group["muon"] else self._adamw
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                update(weights, group["lr"], group["weight_decay"])

    def _slots(self, weights: list[Any], name: str, *, scalar: bool = False) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = weight.new_zeros(() if scalar else weight.shape)
        return [self.state[weight][name] for weight in weights]

    def _muon(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        for weight, momentum in zip(weights, self._slots(weights, "momentum"), strict=True):
            momentum.lerp_(weight.grad, 0.1)
            update = orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1))
            weight.mul_(1 - lr * weight_decay)
            weight.sub_(update.reshape_as(weight), alpha=0.2 * lr * math.sqrt(max(update.shape)))

    def _adamw(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        adamw(
            weights,
            [weight.grad for weight in weights],
            self._slots(weights, "mean"),
            self._slots(weights, "square"),
            [],
            self._slots(weights, "steps", scalar=True),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )


class TensorFlowRMSProp(torch.optim.Optimizer):
    """RMSProp with momentum as TensorFlow 1 has it. torch's differs in three ways that matter.

    n = 0.9 n + 0.1 g²               n starts at 1, not 0, and decays by 0.9, not 0.99
    m = 0.9 m + lr g / √(n + ε)      ε is inside the root
    weight -= m
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, epsilon: float) -> None:
        super().__init__(parameters, {"lr": lr, "epsilon": epsilon})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not (slots := self.state[weight]):
                    slots.update(square=torch.ones_like(weight), momentum=torch.zeros_like(weight))
                slots["square"].mul_(0.9).addcmul_(weight.grad, weight.grad, value=0.1)
                scale = slots["square"].add(group["epsilon"]).rsqrt_()
                weight -= (
                    slots["momentum"].mul_(0.9).addcmul_(weight.grad, scale, value=group["lr"])
                )
