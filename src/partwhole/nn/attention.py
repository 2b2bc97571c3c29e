"""The Set Transformer (Lee and others, 2019), for sets whose members are present by degrees."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.decoder import mlp
from partwhole.ops.numerics import safe_log, widened

Masking = Literal["log", "official"]


class Attention(nn.Module):
    """Multi-head attention in which each key has a presence d.

        log:       weights = softmax(q·k / √w + log d)
        official:  weights = softmax((q·k - 1e32 (1 - d)) / √w)

    The second is what the SCAE authors' code computes. For any d below 1 it swamps q·k, so every
    query attends to the most present key alone. The first weighs keys by their presence.
    """

    def __init__(self, width: int, heads: int = 1, masking: Masking = "log") -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"The width must divide among the heads, but got {width=}, {heads=}.")
        self.heads, self.masking = heads, masking
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def _weights(self, products: Tensor, presence: Tensor) -> Tensor:
        scale, presence = math.sqrt(self.heads / self.key.out_features), widened(presence)
        bias = safe_log(presence) if self.masking == "log" else -1e32 * scale * (1 - presence)
        return (scale * products + bias[:, None, None]).softmax(-1).to(products.dtype)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:-1], self.heads, x.shape[-1] // self.heads).transpose(-3, -2)

    def forward(
        self,
        queries: Float[Tensor, "#batch queries width"],
        members: Float[Tensor, "batch members width"],
        presence: Float[Tensor, "batch members"],
    ) -> Float[Tensor, "batch queries width"]:
        q, k, v = map(self._by_head, (self.query(queries), self.key(members), self.value(members)))
        attended = self._weights(q @ k.mT, presence) @ v
        result: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return result

    def pool(
        self,
        queries: Float[Tensor, "queries width"],
        members: Float[Tensor, "batch members narrow"],
        presence: Float[Tensor, "batch members"],
        lift: nn.Linear,
    ) -> Float[Tensor, "batch queries width"]:
        """`self(queries, lift(members), presence)` for queries that the whole batch shares.

        All the linear maps are multiplied together first, so each sample's work stays narrow. The
        keys' bias is the same for every member, and cancels in the softmax.
        """
        to_keys, to_values = (
            self._by_head((m.weight @ lift.weight).T) for m in (self.key, self.value)
        )
        probes = self._by_head(self.query(queries)) @ to_keys.mT
        weights = self._weights(torch.einsum("hqn,bmn->bhqm", probes, members), presence)
        pooled = (weights @ members[:, None]).transpose(1, 2).flatten(2)
        to_result = (to_values @ self._by_head(self.out.weight).mT).flatten(0, 1)
        return F.linear(pooled, to_result.T, self.out(self.value(lift.bias)))


class SetBlock(nn.Module):
    """u = LayerNorm(d (h + Attention(h, h))), then LayerNorm(u + MLP(u))."""

    def __init__(self, width: int, heads: int, masking: Masking) -> None:
        super().__init__()
        self.attention = Attention(width, heads, masking)
        self.mlp = mlp(width, 2 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, members: Tensor, presence: Tensor) -> Tensor:
        attended = members + self.attention(members, members, presence)
        mixed = self.first_norm(presence[..., None] * attended)
        result: Tensor = self.second_norm(mixed + self.mlp(mixed))
        return result


class SetTransformer(nn.Module):
    """Encode a set as a fixed number of vectors, whatever the order of its members.

    Members attend to each other, then a learned query for each output attends to them. A member
    whose presence is zero has no effect. If members have fixed roles, give their number as `roles`,
    and each gets a learned vector.
    """

    def __init__(
        self,
        member_dim: int,
        outputs: int,
        output_dim: int,
        *,
        width: int = 64,
        layers: int = 2,
        heads: int = 2,
        masking: Masking = "log",
        roles: int = 0,
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(member_dim, width)
        self.roles = nn.Parameter(0.3 * torch.randn(roles, width)) if roles else None
        self.blocks = nn.ModuleList(SetBlock(width, heads, masking) for _ in range(layers))
        self.lift = nn.Linear(width, output_dim)
        self.queries = nn.Parameter(torch.randn(outputs, output_dim))
        self.attention = Attention(output_dim, heads, masking)

    def forward(
        self,
        members: Float[Tensor, "batch members member_dim"],
        presence: Float[Tensor, "batch members"] | None = None,
    ) -> Float[Tensor, "batch outputs output_dim"]:
        if presence is None:
            presence = members.new_ones(members.shape[:2])
        members = self.embed(members)
        if self.roles is not None:
            members = members + self.roles
        for block in self.blocks:
            members = block(members, presence)
        return self.attention.pool(self.queries, members, presence, self.lift)
