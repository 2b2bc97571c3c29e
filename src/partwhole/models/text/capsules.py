"""Capsule-A, which is one branch, and Capsule-B, which averages several."""

import math
from collections.abc import Iterator
from typing import cast

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.figures import Figure, trees
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import LENGTHS
from partwhole.models.text import TextCapsNetConfig
from partwhole.models.text.base import Phrases, TextClassifier, Vectors, windows
from partwhole.models.text.encoders import Mask, spans_of
from partwhole.nn import Routed, capsule_length, margin_loss
from partwhole.nn.routing import DynamicRouting, for_each_group
from partwhole.ops import Backend, dynamic_routing, squash
from partwhole.ops.numerics import widened

Poses = Float[Tensor, "batch tokens types dim"]


class TokenCapsules(nn.Module):
    """Routes the capsules of any number of tokens to wholes. An absent part casts no vote.

    Each type of part has its own matrices. Without `types`, all share vote = W[j] @ pose + bias[j].
    """

    def __init__(
        self,
        part_dim: int,
        wholes: int,
        types: int | None,
        config: TextCapsNetConfig,
        backend: Backend,
    ) -> None:
        super().__init__()
        std = 0.3 if types else math.sqrt(2 / (part_dim + config.class_dim))
        self.weight = nn.Parameter(
            std * torch.randn(types or 1, wholes, config.class_dim, part_dim)
        )
        self.bias = None if types else nn.Parameter(torch.zeros(wholes, config.class_dim, 1))
        iterations = 1 if config.routing == "uniform" else config.iterations
        self.routing = DynamicRouting(types or 1, wholes, iterations, config.leaky, config.amend)
        self.backend = backend

    def _with_bias(self, poses: Poses) -> tuple[Poses, Tensor]:
        """The bias as one more column of W, which a present part multiplies by 1."""
        if self.bias is None:
            return poses, self.weight
        is_present = (poses != 0).any(3, keepdim=True).to(poses.dtype)
        return torch.cat([poses, is_present], 3), torch.cat([self.weight, self.bias[None]], 3)

    def votes(self, poses: Poses) -> Float[Tensor, "batch parts wholes dim"]:
        poses, weight = self._with_bias(poses)
        return torch.einsum("cjdk,btck->btcjd", weight, poses).flatten(1, 2)

    def forward(self, poses: Poses) -> Float[Tensor, "batch wholes dim"]:
        if self.bias is not None:
            return self.explain(poses).wholes
        parts, routing = poses.flatten(1, 2), self.routing
        return dynamic_routing(
            *(parts, for_each_group(self.weight, parts.shape[1]), routing.iterations, self.backend),
            leaky=routing.leaky,
            presence=capsule_length(parts) if routing.amend else None,
        )

    def explain(self, poses: Poses) -> Routed:
        poses, presence = widened(poses), capsule_length(poses).flatten(1)
        with torch.autocast(poses.device.type, enabled=False):
            if self.bias is None:
                return Routed(*self.routing(self.votes(poses), presence))
            poses, weight = self._with_bias(poses)
            return self.routing.shared(poses.flatten(1, 2), weight[0], presence)


class Branch(nn.Module):
    """Phrases of one length, their capsules, and the classes that those vote for."""

    def __init__(
        self, size: int, width: int, wholes: int, config: TextCapsNetConfig, backend: Backend
    ) -> None:
        super().__init__()
        self.config, self.backend, fast = config, backend, config.recipe == "fast"
        types, dim = config.primary_types, config.primary_dim
        self.phrases = Phrases(size, width, config, normalised=fast)
        self.primary = nn.Linear(config.filters, types * dim, bias=not fast)
        self.conv = None
        if config.conv_types:
            self.conv = TokenCapsules(
                dim, config.conv_types, 3 * types if fast else None, config, backend
            )
            types, dim = config.conv_types, config.class_dim
        self.votes = TokenCapsules(dim, wholes, types if fast else None, config, backend)
        if not fast:
            self._strengthen()

    @torch.no_grad()
    def _strengthen(self) -> None:
        """Start every layer's capsules near length ½. Squash and the amendment are each quadratic
        near zero, so under the usual scales no signal reaches the classes."""
        self.phrases.get_parameter("layers.0.weight").mul_(10)
        if self.conv is not None:
            self.conv.weight.mul_(self.config.conv_types / 2)

    def forward(self, vectors: Vectors, mask: Mask) -> Poses:
        """The capsules that vote for the classes."""
        phrases = self.phrases(vectors)
        if self.config.recipe == "fast":
            # Each filter is shared out among the tokens, mostly to where it is strongest. So a long
            # text does not saturate every class, and its common words do not drown a telling one.
            phrases = phrases * (4 * phrases).masked_fill(~mask[..., None], -1e4).softmax(1)
        poses = self.primary(phrases).unflatten(2, (-1, self.config.primary_dim))
        poses = squash(poses, backend=self.backend) * mask[..., None, None]
        if self.conv is None:
            return poses
        wholes = self.conv(windows(poses, 3).flatten(0, 1)[:, None])
        return torch.unflatten(wholes, 0, mask.shape) * mask[..., None, None]


class TextCapsNet(TextClassifier):
    config: TextCapsNetConfig
    score_meaning = LENGTHS

    def __init__(self, config: TextCapsNetConfig, task: Task) -> None:
        super().__init__(config, task)
        wholes = len(task.classes) + config.orphan
        self.branches = nn.ModuleList(
            Branch(size, self.encoder.width, wholes, config, task.backend) for size in config.ngrams
        )

    def _parts(self, vectors: Vectors, mask: Mask) -> list[tuple[TokenCapsules, Poses]]:
        """Each branch's last layer, and what it routes."""
        return [(cast(Branch, branch).votes, branch(vectors, mask)) for branch in self.branches]

    def classified(self, vectors: Vectors, mask: Mask) -> Inference:
        """The orphan takes part in routing, and in nothing else."""
        wholes = torch.stack([layer(poses) for layer, poses in self._parts(vectors, mask)]).mean(0)
        capsules = wholes[:, : len(self.task.labels)]
        return Inference(capsule_length(capsules), capsules.flatten(1))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {"loss": margin_loss(self.infer(batch.inputs).scores, batch.labels)}

    def insides(self, source: Source, examples: Tensor) -> Iterator[Figure]:
        found = []
        for at in examples.tolist():
            vectors, mask, _ = self.tokens(ids := source.inputs(torch.tensor([at])))
            each = [
                trees.support(layer.votes(p), layer.explain(p).couplings)
                for layer, p in self._parts(vectors, mask)
            ]
            given = torch.unflatten(torch.stack(each).sum(0)[0], 1, (mask.shape[1], -1)).sum(2)
            spans = spans_of(torch.ones_like(ids, dtype=torch.bool), mask.shape[1])[0]
            given = given[:, spans] / spans.bincount()[spans, None]
            pieces, scores = (
                self.texts.pieces(source.items[at]),
                self.classified(vectors, mask).scores[0],
            )
            found.append(
                trees.tree(source.name_of(at), pieces, None, self.task.labels, scores, given)
            )
        yield trees.routed_trees("Each token stands for the phrases that are centred on it.", found)
