"""Capsule-A, which is one branch, and Capsule-B, which averages several."""

import math
from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.models import trees
from partwhole.models.adam import PublishedAdam
from partwhole.models.base import Inference, Task
from partwhole.models.classifier import LENGTHS
from partwhole.models.exhibits import Exhibit
from partwhole.models.text.base import Phrases, TextClassifier, Vectors, windows
from partwhole.models.text.config import TextCapsNetConfig
from partwhole.models.text.encoders import Mask
from partwhole.nn import Routed, capsule_length, margin_loss
from partwhole.nn.routing import DynamicRouting
from partwhole.ops import Backend, squash
from partwhole.ops.numerics import widened


class SharedVotes(nn.Module):
    """vote[i, j] = W[j] @ pose[i] + bias[j], for any number of parts. An absent one casts none.

    With `types`, each type of part has its own W, and there is no bias.
    """

    def __init__(self, part_dim: int, wholes: int, whole_dim: int, types: int | None) -> None:
        super().__init__()
        std = 0.3 if types else math.sqrt(2 / (part_dim + whole_dim))
        self.weight = nn.Parameter(std * torch.randn(types or 1, wholes, whole_dim, part_dim))
        self.bias = None if types else nn.Parameter(torch.zeros(wholes, whole_dim))

    def forward(
        self, poses: Float[Tensor, "batch tokens types dim"]
    ) -> Float[Tensor, "batch tokens types wholes whole_dim"]:
        if self.bias is None:
            return widened(torch.einsum("cjdk,btck->btcjd", self.weight, poses))
        votes = widened(torch.einsum("jdk,btck->btcjd", self.weight[0], poses))
        return votes + self.bias * (poses != 0).any(3)[..., None, None]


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
            self.conv = SharedVotes(
                dim, config.conv_types, config.class_dim, 3 * types if fast else None
            )
            types, dim = config.conv_types, config.class_dim
        self.votes = SharedVotes(dim, wholes, config.class_dim, types if fast else None)
        iterations = 1 if config.routing == "uniform" else config.iterations
        self.routing = DynamicRouting(types, wholes, iterations, config.leaky, config.amend)

    def _route(self, votes: Tensor, poses: Tensor) -> Routed:
        with torch.autocast(votes.device.type, enabled=False):
            return Routed(*self.routing(votes, capsule_length(poses)))

    def forward(self, vectors: Vectors, mask: Mask) -> tuple[Routed, Tensor]:
        """The classes, and the votes [batch, tokens * types, classes, dim] that made them."""
        phrases = self.phrases(vectors)
        if self.config.recipe == "fast":
            # Each filter is shared out among the tokens, mostly to where it is strongest. So a long
            # text does not saturate every class, and its common words do not drown a telling one.
            phrases = phrases * (4 * phrases).masked_fill(~mask[..., None], -1e4).softmax(1)
        poses = self.primary(phrases).unflatten(2, (-1, self.config.primary_dim))
        poses = squash(poses, backend=self.backend) * mask[..., None, None]
        if self.conv is not None:
            near = windows(poses, 3)
            wholes = self._route(self.conv(near).flatten(0, 1), near.flatten(0, 1)).wholes
            poses = torch.unflatten(wholes, 0, mask.shape) * mask[..., None, None]
        votes = self.votes(poses).flatten(1, 2)
        return self._route(votes, poses.flatten(1, 2)), votes


class TextCapsNet(PublishedAdam, TextClassifier):
    config: TextCapsNetConfig
    score_meaning = LENGTHS

    def __init__(self, config: TextCapsNetConfig, task: Task) -> None:
        super().__init__(config, task)
        if config.encoder and config.recipe != "fast":
            raise SettingError("A pretrained encoder needs the default preset.")
        wholes = len(task.classes) + config.orphan
        self.branches = nn.ModuleList(
            Branch(size, self.encoder.width, wholes, config, task.backend) for size in config.ngrams
        )

    def _branches(self, ids: Tensor) -> list[tuple[Routed, Tensor]]:
        vectors, mask = self.tokens(ids)
        return [branch(vectors, mask) for branch in self.branches]

    def infer(self, inputs: Tensor) -> Inference:
        """The orphan takes part in routing, and in nothing else."""
        wholes = torch.stack([routed.wholes for routed, _ in self._branches(inputs)]).mean(0)
        capsules = wholes[:, : len(self.labels)]
        return Inference(capsule_length(capsules), capsules.flatten(1))

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        assert batch.labels is not None
        return {"loss": margin_loss(self.infer(batch.inputs).scores, batch.labels)}

    def published_rate(self, step: int, progress: float) -> float:
        return 1

    def insides(self, source: Source, examples: Tensor) -> Iterator[Exhibit]:
        found = []
        for at in examples.tolist():
            ids = source.batch(torch.tensor([at])).inputs
            each = [trees.support(votes, routed.couplings) for routed, votes in self._branches(ids)]
            given = torch.unflatten(torch.stack(each).sum(0)[0], 1, (ids.shape[1], -1)).sum(2)
            pieces, scores = self.texts.pieces(source.items[at]), self.infer(ids).scores[0]
            found.append(
                trees.tree(trees.item_name(source, at), pieces, None, self.labels, scores, given)
            )
        yield trees.routed_trees("Each token stands for the phrases that are centred on it.", found)
