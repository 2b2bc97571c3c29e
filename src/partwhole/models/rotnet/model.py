"""RotNet's task and loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwhole.data import Batch, Source
from partwhole.errors import SettingError
from partwhole.evaluation.classification import accuracy
from partwhole.models.base import Task
from partwhole.models.shared.backbones import central
from partwhole.models.shared.configs import BackboneConfig
from partwhole.models.shared.pretext import Pretext
from partwhole.tasks import Metrics


class RotNet(Pretext):
    """Each image appears in all four quarter turns, and a linear layer names the turn."""

    passes = 6

    def __init__(self, config: BackboneConfig, task: Task) -> None:
        super().__init__(config, task)
        self.head = nn.Linear(self.backbone.width, 4)

    def check(self, train: Source, batch_size: int) -> None:
        super().check(train, batch_size)
        if self.config.backbone == "alexnet" and len(set(self.views.shape[1:])) > 1:
            raise SettingError("With AlexNet, rotnet needs square images. Pass --data.size 256.")

    def turns(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of every turned image, and its number of turns."""
        windows = self.views.sample(len(images), varied=self.training)
        views = self.views.cut(images, windows, reflect=self.config.recipe == "fast")
        # A square, or the shape would name the turn.
        views = central(views, min(views.shape[2:]), min(views.shape[2:]))
        turned = [views.rot90(turns, (2, 3)) for turns in range(4)]
        labels = torch.arange(4, device=images.device).repeat_interleave(len(images))
        return self.head(self.backbone(torch.cat(turned))), labels

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(*self.turns(batch.inputs))}

    def measure(self, source: Source, *, fully: bool) -> Metrics:
        results = [self.turns(batch.inputs) for batch in source.batches(32)]
        logits, labels = (torch.cat(column) for column in zip(*results, strict=True))
        return {
            "loss": float(F.cross_entropy(logits, labels)),
            "rotation_accuracy": accuracy(logits.argmax(1), labels),
        }
