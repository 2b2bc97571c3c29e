"""The base of the models that learn classes."""

from collections.abc import Sequence
from typing import ClassVar

from partwhole.models.base import Model
from partwhole.tasks import Task
from partwhole.tasks.classify import Classify

LENGTHS = (
    "A score is the length of a class's capsule: how present that class is, from 0 to 1. "
    "Scores need not sum to 1."
)


class Classifier(Model):
    """One whose loss also takes marks [batch, classes] as labels adds `Tag` to its tasks."""

    tasks: ClassVar[Sequence[type[Task]]] = (Classify,)
    task: Classify
