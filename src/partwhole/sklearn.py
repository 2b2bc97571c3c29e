"""Estimators that work in scikit-learn's pipelines, cross-validation and searches."""

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from partwhole import api
from partwhole.data import KINDS, Array
from partwhole.data.layouts.array_labels import label_names
from partwhole.datasets import open_data
from partwhole.errors import DataError
from partwhole.evaluation.summary import COUNTS
from partwhole.files import unused_path
from partwhole.models import find_system
from partwhole.models.base import Inference
from partwhole.settings import Settings, updated
from partwhole.tasks.classify import Classify

__all__ = ["CapsuleClassifier", "CapsuleClusterer", "CapsuleEmbedder"]
from partwhole.errors import log


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The keywords are those of `partwhole.train` but `devices`. None leaves the value that
    `config` or the preset gives.

    `x` holds an item in each row, or paths, or for a text model, strings. A flat row is given
    `shape`. By default it is a square image if it can be one of 8 x 8 or more, and otherwise a
    signal.
    `run_` is the trained run. Without `out`, its folder lasts as long as it does.
    """

    _usual_model: ClassVar[str]

    model: str | None = None
    _: KW_ONLY
    preset: str = "default"
    config: Mapping[str, Any] | str | None = None
    shape: tuple[int, ...] | None = None
    epochs: float | None = None
    steps: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int | None = None
    device: str | None = None
    accumulate: int | None = None
    precision: str | None = None
    backend: str | None = None
    log_every: int | None = None
    tensorboard: bool | None = None
    out: str | None = None
    report: bool = False
    quiet: bool = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @property
    def _name(self) -> str:
        return self.model or self._usual_model

    def _settings(self) -> Settings[Any]:
        return updated(find_system(self._name).preset(self.preset), api.as_config(self.config))

    def _items(self, x: Any, *, fitting: bool) -> Any:
        kinds = find_system(self._name).model_class().reads
        if "text" in kinds[0].columns:
            given = column_or_1d(np.asarray(x, object))
            if odd := [at for at, text in enumerate(given) if not isinstance(text, str | Path)]:
                raise DataError(f"Row {odd[0]} of x is {given[odd[0]]!r}, and not a text.")
            return list(given)
        if _are_paths(x):
            return list(x)
        x = validate_data(self, x, reset=fitting, allow_nd=True, ensure_min_samples=1 + fitting)
        if self.shape is not None or x.ndim > 2:
            return x.reshape(len(x), *self.shape or x.shape[1:])
        if not fitting:
            kinds = [type(self.run_.record.preprocessing)]
        elif named := KINDS.get(str(self._settings().data.kind).lower()):
            kinds = [named]
        shapes = filter(None, (kind.from_flat_row(x.shape[1]) for kind in kinds))
        return x.reshape(len(x), *next(shapes, (1, -1)))

    def _train(
        self, data: dict[str, Any], groups: Any, model: Mapping[str, Any] | None = None
    ) -> None:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        for own in "model", "shape", "n_clusters":
            options.pop(own, None)
        if model:
            config = api.as_config(self.config)
            options["config"] = {**config, "model": {**config.get("model", {}), **model}}
        data = data if groups is None else data | {"groups": groups}
        if self.out is not None:  # Each fit of a search needs a folder of its own.
            options["out"] = unused_path(str(Path(self.out).parent), Path(self.out).name)
            self.run_ = api.train(self._name, data, test=False, **options)
            return
        folder = tempfile.mkdtemp(prefix="partwhole-")
        try:
            self.run_ = api.train(self._name, data, out=folder, test=False, **options)
        except BaseException:
            shutil.rmtree(folder)
            raise
        weakref.finalize(self.run_, shutil.rmtree, folder, ignore_errors=True)

    def _infer(self, x: Any) -> Inference:
        check_is_fitted(self, "run_")
        # A dict is always a data set: never one item, and never the names of files.
        return self.run_.infer({"x": self._items(x, fitting=False)}).inferred


def _are_paths(x: Any) -> bool:
    return (isinstance(x, list | tuple) or getattr(x, "ndim", 0) == 1) and isinstance(
        next(iter(x), None), str | Path
    )


def _mark_of_absence(y: Array) -> int:
    """0 or -1, whichever stands beside the ones."""
    others = set(np.unique(y).tolist()) - {1}
    if not (others <= {0} or others == {-1}):
        raise DataError(
            "A y of several columns marks each class with 1, and its absence with 0 or with -1, "
            f"but this one has the values {np.unique(y).tolist()}."
        )
    return int(min(others, default=0))


class CapsuleClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`capsnet`, or any other classifier by its name. `y` is labels, or rows of zeros and ones."""

    _usual_model = "capsnet"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, x: Any, y: Any, groups: Any = None) -> Self:
        """Items of one of the `groups` stay on one side of the split for validation."""
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        items, y = self._items(x, fitting=True), y.toarray() if issparse(y) else np.asarray(y)
        check_consistent_length(items, y)
        check_classification_targets(y)
        self.has_several_ = y.ndim == 2 and y.shape[1] > 1
        labels: Any
        if self.has_several_:
            self._absent = _mark_of_absence(y)
            self.classes_ = np.arange(y.shape[1])
            labels = [list(map(str, np.flatnonzero(row == 1))) for row in y]
        else:
            self.classes_, labels = np.unique(y := column_or_1d(y, warn=True)), y
        self._train({"x": items, "y": labels}, groups)
        self._fitted_on = self._digest(items)
        return self

    def _digest(self, items: Any) -> bytes:
        digests = open_data(
            {"x": items}, type(self.run_.record.preprocessing), self.run_.record.settings.data
        ).digests
        return hashlib.sha256(b"".join(sorted(digests))).digest()

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the items that are new. Those that it has learned are left out, unless
        `x` is just what it was fitted on, which asks for the training score."""
        predicted, items = self.predict(x), self._items(x, fitting=False)
        weights = np.ones(len(items)) if sample_weight is None else np.asarray(sample_weight)
        if self._digest(items) != self._fitted_on:
            if not any(unseen := self.run_.unseen({"x": items})):
                raise DataError("It has learned all of these items, or copies. Give it new ones.")
            if learned := unseen.count(False):
                log.warning(COUNTS["left_out"].format(learned))
            weights = weights * unseen
        return float(accuracy_score(y, predicted, sample_weight=weights))

    def _in_class_order(self, values: Array) -> Array:
        """A class that no training item had gets zeros."""
        places = {name: at for at, name in enumerate(label_names(self.classes_, "y"))}
        table = np.zeros((len(values), len(self.classes_)), values.dtype)
        table[:, [places[name] for name in self.run_.classes]] = values
        return table

    def predict_proba(self, x: Any) -> Array:
        """The scores, made to sum to 1 where an item has one label. They are not calibrated."""
        scores = self._in_class_order(self._infer(x).scores.double().numpy())
        return (
            scores
            if self.has_several_
            else (scores + 1e-12) / (scores + 1e-12).sum(1, keepdims=True)
        )

    def predict(self, x: Any) -> Array:
        scores = self._infer(x).scores
        calls = self._in_class_order(cast(Classify, self.run_.model.task).calls(scores).numpy())
        if self.has_several_:
            return np.where(calls, 1, self._absent)
        return np.asarray(self.classes_[calls.argmax(1)])


class CapsuleEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """The embeddings of `scae`, or of any other model by its name. Only a classifier sees `y`."""

    _usual_model = "scae"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, x: Any, y: Any = None, groups: Any = None) -> Self:
        items, system = self._items(x, fitting=True), find_system(self._name)
        is_labelled = y is not None and system.needs_labels
        # Unless `config` gives them, its clusters go unused, and should not ask for more items.
        usual = getattr(system.preset(self.preset).model, "clusters", None)
        are_unused = usual and not system.needs_labels and self._settings().model.clusters == usual
        data = {"x": items, "y": y} if is_labelled else {"x": items}
        self._train(data, groups, {"clusters": 1} if are_unused else None)
        self._n_features_out = self.run_.embed({"x": items[:1]}).shape[1]
        return self

    def transform(self, x: Any) -> Array:
        return self._infer(x).embedding.numpy()


@dataclass(eq=False, repr=False, kw_only=True)
class CapsuleClusterer(ClusterMixin, _Estimator):  # type: ignore[misc]
    """The clusters that `scae` or `pcae` finds. `n_clusters` is the setting `clusters`."""

    _usual_model = "scae"

    n_clusters: int | str | None = None

    def fit(self, x: Any, y: Any = None, groups: Any = None) -> Self:
        model = None if self.n_clusters is None else {"clusters": self.n_clusters}
        self._train({"x": self._items(x, fitting=True)}, groups, model)
        self.labels_ = self.predict(x)
        return self

    def predict(self, x: Any) -> Array:
        return self._infer(x).scores.argmax(1).numpy()
