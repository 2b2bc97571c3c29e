"""Estimators that work in scikit-learn's pipelines, cross-validation and searches."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from partwhole import api
from partwhole.data import SignalFormat, TextFormat
from partwhole.data.collection import Array
from partwhole.errors import DataError
from partwhole.files import unused_path
from partwhole.models import find_system
from partwhole.models.base import Inference
from partwhole.models.verdicts import calls_of

__all__ = ["CapsuleClassifier", "CapsuleClusterer", "CapsuleEmbedder"]

SMALLEST_SIDE = 8


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The keywords are those of `partwhole.train` but `devices`. None leaves the preset's value.

    `x` holds an item in each row, or for a text model, strings. A flat row is given `shape`. By
    default it is a square image if it can be one of 8 x 8 or more, and otherwise a signal.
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
    seed: int = 0
    device: str = "auto"
    accumulate: int = 1
    precision: str = "32-true"
    backend: str = "auto"
    log_every: int = 50
    tensorboard: bool = False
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

    def _items(self, x: Any, *, fitting: bool) -> Any:
        kinds = find_system(self._name).model_class().kinds()
        if TextFormat in kinds:
            return [str(text) for text in column_or_1d(np.asarray(x, object))]
        x = validate_data(self, x, reset=fitting, allow_nd=True, ensure_min_samples=1 + fitting)
        if self.shape is not None or x.ndim > 2:
            return x.reshape(len(x), *self.shape or x.shape[1:])
        if (side := math.isqrt(x.shape[1])) ** 2 == x.shape[1] and side >= SMALLEST_SIDE:
            return x.reshape(-1, side, side)
        return x if SignalFormat in kinds else x[:, None]

    def _train(self, data: Any, model: Mapping[str, Any] | None = None) -> None:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        for own in "model", "shape", "n_clusters":
            options.pop(own, None)
        if model:
            config = api.as_config(self.config)
            options["config"] = {**config, "model": {**config.get("model", {}), **model}}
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
        return self.run_.model.eval().infer_all(
            self.run_.read({"x": self._items(x, fitting=False)})
        )


class CapsuleClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`capsnet`, or any other classifier by its name. `y` is labels, or rows of zeros and ones."""

    _usual_model = "capsnet"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, x: Any, y: Any) -> Self:
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        items, y = self._items(x, fitting=True), np.asarray(y)
        check_consistent_length(items, y)
        check_classification_targets(y)
        self.has_several_ = y.ndim == 2 and y.shape[1] > 1
        labels: Any
        if self.has_several_:
            self.classes_, labels = (
                np.arange(y.shape[1]),
                [list(map(str, np.flatnonzero(row))) for row in y],
            )
        else:
            self.classes_, labels = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        self._train({"x": items, "y": labels})
        return self

    def _in_class_order(self, values: Array) -> Array:
        """A class that no training item had gets zeros."""
        table = np.zeros((len(values), len(self.classes_)), values.dtype)
        table[:, [int(name) for name in self.run_.classes]] = values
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
        calls = self._in_class_order(calls_of(scores, self.run_.record.preprocessing).numpy())
        return calls.astype(int) if self.has_several_ else self.classes_[calls.argmax(1)]


class CapsuleEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):  # type: ignore[misc]
    """The embeddings of `scae`, or of any other model by its name. Only a classifier sees `y`."""

    _usual_model = "scae"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, x: Any, y: Any = None) -> Self:
        items, system = self._items(x, fitting=True), find_system(self._name)
        is_labelled = y is not None and system.model_class().supervised
        # Its clusters go unused, and should not set a least number of items.
        model = (
            {"clusters": 1}
            if hasattr(system.preset(self.preset).model, "clusters")
            and not system.model_class().supervised
            else None
        )
        self._train({"x": items, "y": y} if is_labelled else {"x": items}, model)
        self._n_features_out = self.run_.embed({"x": items[:1]}).shape[1]
        return self

    def transform(self, x: Any) -> Array:
        return self._infer(x).embedding.numpy()


@dataclass(eq=False, repr=False, kw_only=True)
class CapsuleClusterer(ClusterMixin, _Estimator):  # type: ignore[misc]
    """The clusters that `scae` or `pcae` finds. `n_clusters` is the setting `clusters`."""

    _usual_model = "scae"

    n_clusters: int | None = None

    def fit(self, x: Any, y: Any = None) -> Self:
        model = None if self.n_clusters is None else {"clusters": self.n_clusters}
        self._train({"x": self._items(x, fitting=True)}, model)
        self.labels_ = self.predict(x)
        return self

    def predict(self, x: Any) -> Array:
        return self._infer(x).scores.argmax(1).numpy()
