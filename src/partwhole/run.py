"""A trained model, and what can be done with it."""

from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import torch

from partwhole.data import Collection, Data, Source, open_inputs
from partwhole.data.collection import Array, Part
from partwhole.data.splits import in_content_order
from partwhole.errors import DataError
from partwhole.files import write_file
from partwhole.models.parses import Parse
from partwhole.training.folder import RunFolder
from partwhole.training.seeding import seeded


class Prediction(TypedDict):
    id: str | int
    """The path as given, or the row number."""
    label: str
    scores: dict[str, float]
    points: NotRequired[dict[int, str]]
    """From a model that labels points: the label of each present point, by its row."""


class Run:
    """Made by `train`, `resume` and `load`."""

    def __init__(
        self, folder: RunFolder, device: torch.device, collection: Collection | None = None
    ) -> None:
        self._folder, self._device, self._collection = folder, device, collection
        self.path = folder.path
        self.record = folder.read_record()
        # A run that trained on kernels also opens where there are none.
        backend = self.record.settings.backend
        self.model = self.record.build_model("auto" if backend == "fused" else backend)
        self.step = folder.load_weights(self.model)
        self.model.to(device).eval()

    def __repr__(self) -> str:
        return f"<Run of {self.record.model} on {self.record.preprocessing}, in {self.path}>"

    @property
    def classes(self) -> list[str]:
        """The names of the scores, in the order that `model` gives them."""
        return list(self.model.labels)

    def read(self, inputs: Data) -> Source:
        """Inputs as the model takes them: files, folders, images or arrays, one or several."""
        if isinstance(inputs, Source):
            return inputs
        preprocessing = self.record.preprocessing
        return Source.load(open_inputs(inputs, preprocessing), preprocessing, None, self._device)

    def predict(self, inputs: Data) -> list[Prediction]:
        """The `id`, `label` and `scores` of each input."""
        source, names = self.read(inputs), self.classes
        inferred = self.model.eval().infer_all(source)
        scores = inferred.scores
        rows = zip(source.ids, scores.argmax(1).tolist(), scores.tolist(), strict=True)
        predictions = [
            Prediction(id=given, label=names[best], scores=dict(zip(names, row, strict=True)))
            for given, best, row in rows
        ]
        if inferred.owners is not None:
            for prediction, owners in zip(predictions, inferred.owners.tolist(), strict=True):
                prediction["points"] = {at: names[by] for at, by in enumerate(owners) if by >= 0}
        return predictions

    def embed(self, inputs: Data) -> Array:
        """A row of features for each input, in the order of `read(inputs).ids`."""
        return self.model.eval().infer_all(self.read(inputs)).embedding.numpy()

    def parse(self, inputs: Data) -> list[Parse]:
        """The objects and parts that a capsule autoencoder sees in each input."""
        with torch.no_grad():
            return list(self.model.eval().parse(self.read(inputs)))

    def evaluate(self, data: Data = None) -> dict[str, Any]:
        """The `split`, its `count` and the model's metrics.

        The split is the test part of the data, or else its validation part. Other data than the
        run's own is used whole, as the split "all", if it has neither.
        """
        return dict(self._own_evaluation[0] if data is None else self._evaluate(data)[0])

    def report(self, *, samples: bool = True) -> Path:
        """Write report.html, with no pictures of the data unless `samples`, and give its path."""
        from partwhole.report import render_report

        try:
            evaluation, source = self._own_evaluation
            with torch.no_grad(), seeded(0, device=self._device):
                exhibits = list(self.model.eval().exhibits(source))
        except DataError as error:
            if self._folder.report.exists():
                raise DataError(f"{error}\n{self._folder.report} is left as it is.") from error
            evaluation, exhibits = None, []
        history = self._folder.history()
        page = render_report(
            self.record, self.model, self.step, history, evaluation, exhibits, samples
        )
        write_file(self._folder.report, page)
        return self._folder.report

    @cached_property
    def _own_evaluation(self) -> tuple[dict[str, Any], Source]:
        return self._evaluate(None)

    def _evaluate(self, data: Data) -> tuple[dict[str, Any], Source]:
        collection = self._open(data)
        parts = self._parts(collection, is_own=data is None)
        name = next(name for name in ("test", "validation", "all") if parts.get(name))
        source = self._labelled(collection, parts[name])

        def train() -> Source | None:
            indices = in_content_order(collection, parts.get("train", []))
            return self._labelled(collection, indices) if indices else None

        with torch.no_grad(), seeded(0, device=self._device):
            metrics = self.model.eval().evaluate(source, train)
        return {"split": name, "count": len(source), **metrics}, source

    def _open(self, data: Data) -> Collection:
        record = self.record
        if data is None and self._collection is not None:
            return self._collection
        if data is None and record.location is None:
            raise DataError(f"{self.path} was trained on data in memory. Give data to evaluate on.")
        return record.open(data)

    def _parts(self, collection: Collection, *, is_own: bool) -> dict[str, list[int]]:
        """The run's own data is never scored on items that it trained on."""
        record, split = self.record, self.record.split
        if collection.fingerprint == record.fingerprint:
            return {"train": split.train, "validation": split.validation, "test": split.test}
        names: tuple[Part, ...] = ("train", "validation", "test")
        given: dict[str, list[int]] = {name: collection.indices(name) for name in names}
        if given["test"] or given["validation"]:
            return given
        if is_own or (record.location is not None and collection.location == record.location):
            raise DataError(
                f"{collection.name} has changed since training, so its held-out items cannot be "
                "told from the others.\nRestore it, or evaluate on a separate folder."
            )
        return {"all": given["train"]}

    def _labelled(self, collection: Collection, indices: list[int]) -> Source:
        """With the run's classes, or for a run without any, those of the data if all have one."""
        part = collection.subset(indices)
        is_labelled = all(item.label is not None for item in part.items)
        classes = self.record.classes or (collection.classes if is_labelled else [])
        return Source.load(part, self.record.preprocessing, classes, self._device)
