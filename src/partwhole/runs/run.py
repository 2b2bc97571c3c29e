"""A trained model, and what can be done with it."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict, cast

import torch
from torch import Tensor

from partwhole.data import Array, Collection, Source
from partwhole.data.encoding import recall
from partwhole.data.leakage.groups import bundles, largest_within
from partwhole.data.leakage.learned import Learned
from partwhole.datasets import Data, open_inputs
from partwhole.distributed import require_devices, together
from partwhole.errors import DataError, RunError, SettingError, unknown
from partwhole.evaluation.protocols import blocks
from partwhole.evaluation.retrieval import nearest
from partwhole.figures.parses import Parse
from partwhole.files import PathLike, require_new, unused_path, write_file
from partwhole.models.shared.encoders import encoder_of
from partwhole.nn.frozen import frozen_encoder
from partwhole.report import Subject
from partwhole.runs.folder import RunFolder
from partwhole.runs.holdout import Choosing
from partwhole.runs.learned import read_learned
from partwhole.runs.probing import Probing
from partwhole.runs.scoring import Scoring
from partwhole.seeding import seeded
from partwhole.settings import (
    INPUT_READING,
    READING,
    Checking,
    Finding,
    Training,
    require_scales,
    updated,
)
from partwhole.tasks import Evaluation, Pass, Prediction, Task
from partwhole.tasks.find.searching import Search
from partwhole.tasks.find.writing import Findings, require_writable
from partwhole.tasks.ply import Segmentation
from partwhole.tasks.robustness import disturbed


class Match(TypedDict):
    id: str | int
    label: str | None
    """Its class, if the data names one."""
    distance: float


class Run:
    """Made by `train`, `resume` and `load`."""

    def __init__(
        self, folder: RunFolder, device: torch.device, collection: Collection | None = None
    ) -> None:
        self._folder, self._device, self._collection = folder, device, collection
        self.path, self._name = folder.path, folder.borrowed or folder.path
        self._evaluated: tuple[Evaluation, Pass] | None = None
        self.record = folder.read_record()
        # A run that trained on kernels also opens where there are none.
        backend = self.record.settings.backend
        self.model = self.record.build_model("reference" if backend == "reference" else "auto")
        self.step = folder.load_weights(self.model)
        self.model.to(device).eval()

    def __repr__(self) -> str:
        return f"<Run of {self.record.model} on {self.record.preprocessing}, in {self._name}>"

    @property
    def classes(self) -> list[str]:
        """The names of the scores, in the order that `model` gives them."""
        return list(self.model.task.labels)

    def read(self, inputs: Data, *, any_units: bool = False, **reading: Any) -> Source:
        """Inputs as the model takes them: one or several files, folders, tables or arrays.

        Measurements that seem to be in other units are refused, unless `any_units`. Other keywords
        are data settings that differ from training's, such as `encoding` or `text_column`.
        """
        if odd := reading.keys() - INPUT_READING:
            raise unknown("setting of read", min(odd), INPUT_READING)
        if isinstance(inputs, Source | Pass):
            return inputs.source if isinstance(inputs, Pass) else inputs
        preprocessing, own = self.record.preprocessing, self.record.settings.data
        changed = {name: value for name, value in reading.items() if value is not None}
        settings = updated(own, changed) if changed else own
        collection = open_inputs(inputs, preprocessing, settings, self.record.classes)
        if frozen_encoder(self.model):
            recall(collection, self._collection, self.record.location)
        preprocessing = preprocessing.in_any_units() if any_units else preprocessing
        return Source.load(collection, preprocessing, self._device)

    def infer(self, inputs: Data) -> Pass:
        """Inputs that go through the network once, however many methods they are given to."""
        if isinstance(inputs, Pass):
            return inputs
        return self.model.task.see(self.model.eval(), self.read(inputs))

    def predict(self, inputs: Data, *, false_alarms: float | None = None) -> list[Prediction]:
        """The `id`, `label` and `scores` of each input.

        For a checker, `false_alarms` replaces the share of good pieces that may be flagged.
        """
        return self._predicting(false_alarms).predictions(self.infer(inputs))

    def write_predictions(
        self, inputs: Data, out: PathLike, *, false_alarms: float | None = None
    ) -> None:
        """To a new .csv file. Copies sorted by cluster and a checker's heat maps go to a new
        folder, and segmentations to one or to a .ply file."""
        (task := self._predicting(false_alarms)).require_writable(path := Path(out).expanduser())
        task.write(self.infer(inputs), path)

    def find(
        self,
        inputs: Data,
        *,
        threshold: float | None = None,
        scales: Sequence[float] | None = None,
        out: PathLike | None = None,
        format: str | None = None,
    ) -> list[Prediction]:
        """The `id` of each image, its `counts` by class, and its `objects`, best first.

        `threshold` and `scales` replace the run's own. `out` is a new .csv file, or a new folder
        for drawn pictures. With the `format` "coco" or "yolo-obb", it gets labels for a detector.
        """
        findings = self._able(self.model.task, "findings", "find objects. Train a finder for that")
        asked = updated(Finding(), {"threshold": threshold, "scales": scales, "format": format})
        require_scales(asked.scales or self.model.config.scales)
        if path := Path(out).expanduser() if out else None:
            require_writable(path, asked.format)
        elif format:
            raise SettingError(f"The format {asked.format} needs --out, a folder to write to.")
        seen = self.infer(inputs)
        if asked.scales:
            seen = Search(self.model, seen.source, asked.scales)
        results: list[Prediction] = findings(seen, asked.threshold)
        if path:
            Findings(cast(Search, seen), results).write(path, asked.format)
        return results

    def segment(self, inputs: Data) -> Iterator[Segmentation]:
        """Each 3-D shape's points in its own coordinates, and their indices in `classes`."""
        advice = "segment shapes. Train with --model.task segment"
        segment = self._able(self.model.task, "segmentations", advice)
        return cast(Iterator[Segmentation], segment(self.infer(inputs)))

    def embed(self, inputs: Data) -> Array:
        """A row of features for each input, in the order of `read(inputs).ids`."""
        return self.infer(inputs).inferred.embedding.numpy()

    @torch.no_grad()
    def parse(self, inputs: Data) -> list[Parse]:
        """The objects and parts that a capsule autoencoder sees in each input."""
        parse = self._able(self.model.eval(), "parse", "parse its inputs. Train an scae for that")
        return list(parse(self.read(inputs)))

    def search(self, query: Data, data: Data, count: int = 10) -> list[Match]:
        """The `count` items of `data` that are most like `query`, nearest first.

        A whole number as the query is that row of the data, which is then left out.
        """
        if count < 1:
            raise SettingError(f"count must be above zero, but is {count}.")
        source, query = self.read(data), int(query) if isinstance(query, Integral) else query
        if isinstance(query, int) and not 0 <= query < len(source):
            raise DataError(f"There is no row {query}. The rows are 0 to {len(source) - 1:,}.")
        asked, row = (source, query) if isinstance(query, int) else (self.read(query), 0)
        if asked is not source and len(asked) != 1:
            raise DataError(f"The query is {len(asked):,} items. Give one.")

        def read(inputs: Tensor) -> list[Tensor]:
            return [
                self.model.task.descriptors(self.model, self.model.eval().infer(inputs)).double()
            ]

        with torch.no_grad():
            (wanted,) = read(asked.inputs(torch.tensor([row])))
            gallery = (block for (block,) in blocks(read, source))
            distances, places = nearest(wanted.cpu(), gallery, count + 1)
        found = zip(places[0].tolist(), distances[0].tolist(), strict=True)
        return [
            Match(id=source.ids[at], label=source.items[at].label, distance=round(distance, 6))
            for at, distance in found
            if asked is not source or at != row
        ][:count]

    def transform(self, inputs: Data, matrix: Any = None, **amounts: Any) -> Array:
        """The inputs as a `tae` redraws them at a new pose: [items, channels, height, width].

        Give the family's amounts, such as `shift=(3, 0)` and `rotate=10`, or one matrix.
        """
        advice = "redraw its inputs. Train a tae for that"
        redraw = self._able(self.model.eval(), "redraw_as", advice)
        batches = self.read(inputs).batches()
        with torch.no_grad():
            return torch.cat([redraw(b.inputs, matrix, amounts).cpu() for b in batches]).numpy()

    def evaluate(
        self,
        data: Data = None,
        *,
        probe: str | None = None,
        layer: str | None = None,
        epochs: float | None = None,
        equivariance: bool = False,
        devices: int = 1,
        unrelated: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """The `split`, its `count` and the model's metrics.

        It is the test split of the data, or else its validation split. Other data than the
        run's own is used whole, as the split "all", if it has neither. Items that the run has
        learned are left out, and counted, and so are those of a group that it has learned, unless
        the data's groups are `unrelated` to training's and only share their names.

        With `probe` or `layer`, the metrics are a probe's on the frozen features, and the data may
        have any classes. `epochs` is the budget of a probe that trains a head. `equivariance`
        adds how the model takes moved and rearranged inputs. `devices` processes share the items.
        Other keywords are data settings, such as `class_depth`.
        """
        probing = None
        if (probe, layer, epochs) != (None, None, None):
            probing = updated(
                Probing(probe and probe.lower(), layer and layer.lower()), {"epochs": epochs}
            )
            probing.layer_of(self.model)
        if odd := reading.keys() - READING:
            raise unknown("setting of evaluate", min(odd), READING)
        if data is None and reading:
            raise SettingError(
                f"{min(reading)} describes other data than the run's own. Give DATA."
            )
        if data is None and probing is None and devices == 1 and not equivariance:
            return deepcopy(self._own_evaluation[0])
        require_devices(self._device, updated(Training(), {"devices": devices}).devices)
        scoring = self._scoring(data, reading, probed=probing is not None, unrelated=unrelated)

        def scored(device: torch.device) -> Evaluation:
            self.model.to(device)
            try:
                results, held = replace(scoring, device=device).evaluate(probing)
                return results | (disturbed(held) if equivariance else {})
            finally:
                self.model.to(self._device)

        if devices == 1:
            return scored(self._device)
        with together(self._device, devices, "32-true") as (_, processes):
            return scored(processes.device)

    def unseen(self, inputs: Data) -> list[bool]:
        """For each input, whether the run has learned neither it, nor a copy, nor its group."""
        if self._learned is None:
            raise RunError(f"{self._folder.learned} is missing, and nothing else tells.")
        record = self.record
        collection = open_inputs(inputs, record.preprocessing, record.settings.data, record.classes)
        checked = record.check(collection, {"skip_bad": False, "families": False})
        known = largest_within(
            bundles(collection, checked.copies), checked.exposures(self._learned)
        )
        return [not exposure for exposure in known.tolist()]

    def report(self, *, samples: bool = True, out: PathLike | None = None) -> Path:
        """Write the run's page, with none of the data unless `samples`, and give its path.

        It is the run's report.html, or the new file `out`.
        """
        from partwhole.report.pages import render_report

        path = self._folder.report
        if out or self._folder.borrowed:
            name = Path(self._folder.borrowed or "").name
            require_new(
                path := Path(out).expanduser() if out else unused_path("runs", name, ".html"),
                ".html",
            )
        try:
            evaluation, held = self._own_evaluation
            with torch.no_grad(), seeded(0, device=self._device):
                figures = list(self.model.eval().task.figures(held))
        except DataError as error:
            if path.exists():
                raise DataError(f"{error}\n{path} is left as it is.") from error
            evaluation, figures = None, []
        write_file(path, render_report(self._subject, evaluation, figures, samples))
        return path

    def write_card(self, *, scored: bool = True) -> None:
        """Write the model card, README.md, unless it has been edited."""
        from partwhole.report.card import write_card

        if not self._folder.borrowed:
            write_card(
                self._folder.card, self._subject, self._own_evaluation[0] if scored else None
            )

    def export(self, out: PathLike) -> dict[str, Any]:
        """Write a new ONNX file, once onnxruntime agrees with the model.

        Returns its `path`, its `input` and `outputs`, and the largest `difference` that was seen.
        """
        from partwhole.runs.export import export

        require_new(path := Path(out).expanduser(), ".onnx")
        return export(self.record, self.model, path)

    def _repr_html_(self) -> str:
        from partwhole.report.pages import render_summary

        return render_summary(self._subject)

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds none of the data, and knows what it has learned without its folder."""
        return {**vars(self), "_learned": self._learned, "_collection": None, "_evaluated": None}

    def _predicting(self, false_alarms: float | None) -> Task:
        if not self.classes:
            start = f", or train a classifier with --model.init {self._name}"
            raise RunError(
                f"{self.record.model} learns features, and has no labels to predict.\n"
                f"Use embed or search{start if encoder_of(self.model) else ''}."
            )
        if false_alarms is None:
            return self.model.task
        lack = "flag pieces, so it takes no share of false alarms. Train a checker for that"
        allowing = self._able(self.model.task, "allowing", lack)
        return cast(
            Task, allowing(updated(Checking(), {"false_alarms": false_alarms}).false_alarms)
        )

    def _able(self, owner: object, method: str, lack: str) -> Callable[..., Any]:
        """A method that only some models or tasks have."""
        if not hasattr(owner, method):
            raise RunError(f"{self._name} does not {lack}.")
        return cast(Callable[..., Any], getattr(owner, method))

    @property
    def _subject(self) -> Subject:
        record, history = self.record, self._folder.history()
        told = record.model, record.preset, record.settings, record.location, record.split
        return Subject(*told, record.versions, self.model, self.step, history)

    @cached_property
    def _learned(self) -> Learned | None:
        """What knows the items that it was trained on, or None if the run does not tell."""
        return read_learned(self._folder, self.record)

    @property
    def _own_evaluation(self) -> tuple[Evaluation, Pass]:
        self._evaluated = self._evaluated or self._scoring(None, {}).evaluate(None)
        return self._evaluated

    def _scoring(
        self, data: Data, reading: dict[str, Any], *, probed: bool = False, unrelated: bool = False
    ) -> Scoring:
        collection, record = self._collection if data is None else None, self.record
        if collection is None:
            if data is None and record.location is None:
                raise DataError(
                    f"{self.path} was trained on data in memory. Give data to evaluate on."
                )
            collection = record.open(data, reading)
        holdout = Choosing(record, lambda: self._learned, reading, unrelated).holdout(
            collection, is_own=data is None, for_probes=probed or record.task.is_scored_by_probes
        )
        task = record.task
        if collection.fingerprint == record.fingerprint:
            task = record.task_on_own(collection)
        elif reading.get("any_units"):
            task = replace(task, kind=task.kind.in_any_units())
        return Scoring(record, self.model, holdout, task, self._device)
