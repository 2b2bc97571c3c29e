"""What models are asked to do. A model names its tasks, so they need no registry of their own."""

from partwhole.tasks.base import Evaluation, Metrics, Prediction, Supervised, Task, TrainingSplit
from partwhole.tasks.passes import Inference, Pass

__all__ = [
    "Evaluation",
    "Inference",
    "Metrics",
    "Pass",
    "Prediction",
    "Supervised",
    "Task",
    "TrainingSplit",
]
