"""How active EM routing makes a whole, given how tightly its votes agree."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

Mass = Float[Tensor, "batch places types"]
Variance = Float[Tensor, "batch places types size"]


class CostActivation(nn.Module):
    """logit = λ (β_a - mass Σ_h (β_u + ½ ln σ²_h)), with λ = 0.01 (1 - 0.95^iteration).

    Hinton, Sabour and Frosst (2018): what it costs to describe the votes by this whole.
    """

    def __init__(self, types: int) -> None:
        super().__init__()
        self.beta_a = nn.Parameter(torch.zeros(types))
        self.beta_u = nn.Parameter(torch.zeros(types, 1))

    def forward(self, iteration: int, mass: Mass, variance: Variance) -> Mass:
        cost = mass * (self.beta_u + variance.log() / 2).sum(3)
        return 0.01 * (1 - 0.95**iteration) * (self.beta_a - cost)


class NormalisedActivation(nn.Module):
    """logit = gain * BatchNorm(-mean_h ½ ln σ²_h) + bias, with a norm for each iteration.

    The published cost grows with the mass, which differs by orders of magnitude between layers
    and saturates them. One norm serves all the types, so a batch of one can train.
    """

    def __init__(self, types: int, iterations: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.BatchNorm1d(1, affine=False) for _ in range(iterations))
        self.gain, self.bias = nn.Parameter(torch.ones(types)), nn.Parameter(torch.zeros(types))

    def forward(self, iteration: int, mass: Mass, variance: Variance) -> Mass:
        tightness = -variance.log().mean(3) / 2
        normalised: Tensor = self.norms[iteration - 1](tightness.reshape(-1, 1, mass.shape[2]))
        return self.gain * normalised.view_as(tightness) + self.bias
