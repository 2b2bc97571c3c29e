"""Finding every object in a scene, with its class and pose, or finding that there is none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Array, Collection, Item, Kind, Source, Split
from partwhole.data.checks import Checked
from partwhole.data.collection import natural_order
from partwhole.data.kinds.scenes import is_background
from partwhole.data.leakage.learned import Exposure
from partwhole.errors import DataError, SettingError
from partwhole.evaluation import decisions, finding
from partwhole.evaluation.classification import confusion, majority
from partwhole.figures import Counts, Figure
from partwhole.geometry.frames import is_mirrored
from partwhole.settings import DataSettings
from partwhole.tasks.base import (
    ONLY_FOR_TWO,
    Evaluation,
    Metrics,
    Prediction,
    Supervised,
    Task,
    TrainingSplit,
)
from partwhole.tasks.classify import balanced_pool
from partwhole.tasks.find.searching import Found, Search
from partwhole.tasks.passes import Pass

FEWEST_TO_HOLD_OUT, ITEMS_FOR_VALIDATION = 150, 1000
LEAST_THRESHOLD, USUAL_THRESHOLD, SHARE_GIVEN_UP = 0.4, 0.5, 0.001
MADE_UP = (
    "The examples are too few to hold any out, so these scenes are made from them, and flatter "
    "the run. For a real score, evaluate on a table of counts or poses."
)


@dataclass(frozen=True)
class Find(Supervised):
    examples: Sequence[Item] = field(default=(), compare=False, repr=False)
    """The training items, while a run is being planned."""

    @classmethod
    def split(cls, checked: Checked, seed: int, before: Array, *, with_test: bool) -> Split:
        """Each of a few examples is needed, and the first of a class defines its frame."""
        data = checked.collection
        train = data.indices("train")
        objects = [at for at in train if not is_background(data.items[at])]
        objects.sort(key=lambda at: natural_order(data.items[at].name), reverse=True)
        firsts = {data.items[at].label: at for at in objects}
        are_many = len(objects) >= FEWEST_TO_HOLD_OUT * len(firsts) > 0
        (known := before.copy())[[*firsts.values()] if are_many else train] = Exposure.FITTED
        return checked.split(
            seed, stratify=True, with_test=with_test, before=known, holds_out=are_many
        )

    @classmethod
    def usable(
        cls, data: Collection, settings: DataSettings, classes: Sequence[str] | None = None
    ) -> Collection:
        grounds = [item.label or "" for item in data.items if is_background(item)]
        known = data.subset(data.indices("train")).classes if classes is None else classes
        return super().usable(data, settings, [*known, *grounds])

    @classmethod
    def planned(cls, config: Any, kind: Kind, data: Collection, positive: str | None) -> Task:
        if positive:
            raise SettingError(ONLY_FOR_TWO)
        objects = _objects(data)
        if not objects.items:
            raise DataError(
                f"{data.name} has only background pictures. Add a folder of crops for each class."
            )
        objects.class_indices(classes := objects.subset(objects.indices("train")).classes)
        return cls(kind, classes)

    def shown(self, train: Collection) -> Task:
        return replace(self, examples=train.items)

    def targets(self, items: Collection, classes: Sequence[str]) -> Tensor | None:
        """Background is the class after the last."""
        if any(item.objects is not None for item in items.items):
            return None
        labels = torch.full((len(items),), len(classes))
        if (objects := _objects(items)).items:
            places = [at for at, item in enumerate(items.items) if not is_background(item)]
            labels[places] = cast(Tensor, super().targets(objects, classes))
        return labels

    def balanced(self, train: Source) -> Tensor:
        return balanced_pool(cast(Tensor, train.labels))

    def see(self, model: Any, source: Source) -> Pass:
        return Search(model, source)

    def stand_in(self, model: Any, train: Source) -> Pass:
        return cast(Pass, model.rehearsal(train))

    @property
    def least_score(self) -> float:
        return USUAL_THRESHOLD if self.threshold is None else self.threshold

    # Training.

    def validate(self, held: Pass) -> Metrics:
        if isinstance(held, Search) and held.source.labels is None:
            return self._best_f1(held)
        if isinstance(held, Search):
            held = Search(held.model, held.source.sample(ITEMS_FOR_VALIDATION))
        best, labels = held.scores.max(1)
        is_object = held.truth < len(self.classes)
        threshold = min(float(best[is_object].quantile(SHARE_GIVEN_UP)), USUAL_THRESHOLD)
        accuracy = float((labels == held.truth)[is_object].double().mean())
        return {"accuracy": accuracy, "threshold": max(round(threshold, 3), LEAST_THRESHOLD)}

    def _best_f1(self, held: Search) -> Metrics:
        """A threshold leaves the usual one only for a clear gain."""
        truth, reaches = _truth(held.source), self._reaches(held.model)
        scenes = zip(self._by_scene(held.found, len(truth)), truth, strict=True)
        are_right = np.concatenate(
            [finding.paired(own, true, reaches) >= 0 for own, true in scenes]
        )
        scores, there = held.found.scores.amax(1).numpy(), sum(map(len, truth))
        rows = [
            (finding.f1(int(are_right[scores >= t].sum()), int((scores >= t).sum()), there), t)
            for t in np.arange(30, 71, 5).tolist() / np.array(100)
        ]
        f1, threshold = max(rows, key=lambda row: row[0] - 0.3 * abs(row[1] - USUAL_THRESHOLD))
        return {"f1": f1, "threshold": float(threshold)}

    def merit(self, measures: Metrics, *, is_balanced: bool) -> None:  # type: ignore[override]
        """Validation sees only some of what a finder has to do, so the last weights are kept."""

    # Scoring.

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        assert isinstance(held, Search)
        if held.source.labels is not None:
            return self._of_crops(held)
        truth = _truth(held.source)
        found = self._by_scene(held.found.reaching(self.least_score), len(truth))
        results: Evaluation = finding.counting(found, truth, len(self.classes))
        if all(np.isfinite(own[:, 1]).all() for own in truth) and results["objects"]:
            symmetry = held.model.catalogue.symmetry.numpy(force=True)
            results = finding.posing(found, truth, self._reaches(held.model), symmetry) | results
        return results | ({"note": MADE_UP} if held.pictures else {})

    def steadiness(self, still: Pass, disturbed: Pass) -> tuple[str, float]:
        if still.source.labels is None:
            raise DataError("--equivariance is measured on crops. Give a folder for each class.")
        return super().steadiness(still, disturbed)

    def _of_crops(self, held: Pass) -> Evaluation:
        """Giving no label is a mistake, but for a picture of background."""
        weights = decisions.bootstrap_weights([item.group for item in held.source.items])
        calls, is_object = self._calls(held), held.truth < len(self.classes)
        results: Evaluation = decisions.share("accuracy", weights, calls == held.truth)
        if is_object.any():
            results["best_class_accuracy"] = float(
                (held.scores.argmax(1) == held.truth)[is_object].double().mean()
            )
        results["unlabelled_share"] = float((calls == len(self.classes)).double().mean())
        return results | {"baselines": {"majority": majority(held.truth)}}

    def _calls(self, held: Pass) -> Tensor:
        best, labels = held.scores.max(1)
        return labels.where(best >= self.least_score, len(self.classes))

    def _reaches(self, model: Any) -> Any:
        """An object is found if it is placed within a quarter of its example's longer side."""
        return model.catalogue.sizes.amax(1).double().numpy(force=True) / 4

    def _by_scene(self, found: Found, count: int) -> list[Any]:
        return [
            rows.numpy()
            for rows in found.rows.split(found.image_of.bincount(minlength=count).tolist())
        ]

    def figures(self, held: Pass) -> Iterator[Figure]:
        assert isinstance(held, Search)
        yield from held.model.pictures(held)
        if held.source.labels is not None:
            names = [*self.classes, "none"]
            counts = confusion(self._calls(held), held.truth, len(names))
            caption = "Each row is a true class, and each column a predicted one."
            yield Counts("Confusion matrix", caption, counts, names, names)

    # Using a run.

    def findings(self, seen: Search, threshold: float | None = None) -> list[Prediction]:
        found = seen.found.reaching(self.least_score if threshold is None else threshold)
        results: list[Prediction] = [
            {"id": given, "counts": dict.fromkeys(self.classes, 0), "objects": []}
            for given in seen.source.ids
        ]
        corners = found.corners.double().round(decimals=3)
        others = found.image_of, found.scores.amax(1), is_mirrored(found.frames), corners, found.cut
        for pose, at, score, mirrored, box, cut in zip(
            self._poses(found), *(t.tolist() for t in others), strict=True
        ):
            results[at]["counts"][pose["label"]] += 1
            rest = {"mirrored": mirrored, "corners": box, "cut": cut}
            results[at]["objects"].append({"label": pose["label"], "score": score} | pose | rest)
        return results

    def _poses(self, found: Found) -> list[dict[str, Any]]:
        return [
            {
                "label": self.classes[int(at)],
                "x": round(x, 3),
                "y": round(y, 3),
                "angle": angle,
                "scale": round(scale, 5),
            }
            for at, x, y, angle, scale in found.rows.tolist()
        ]

    def answers(self, seen: Pass) -> list[dict[str, Any]]:
        assert isinstance(seen, Search)
        best = seen.found.where(seen.found.are_best).reaching(self.least_score)
        poses = dict(zip(best.image_of.tolist(), self._poses(best), strict=True))
        nothing = dict.fromkeys(["label", "x", "y", "angle", "scale"])
        return [poses.get(at, nothing) for at in range(len(seen.source))]

    def told(self, prediction: Prediction) -> str:
        if prediction["label"] is None:
            return "none of these"
        pose = "at {x:.1f}, {y:.1f}  turned {angle:.1f}°  scale {scale:.2f}".format_map(prediction)
        return f"{super().told(prediction)}  {pose}"


def _objects(data: Collection) -> Collection:
    return data.subset(at for at, item in enumerate(data.items) if not is_background(item))


def _truth(source: Source) -> list[Any]:
    return [item.objects for item in source.items]
