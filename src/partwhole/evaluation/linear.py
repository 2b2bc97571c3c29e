"""Linear classifiers, fitted by scikit-learn and kept as plain tensors."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from threadpoolctl import threadpool_limits
from torch import Tensor

Matrix = Any
"""A row for each item: a tensor, or one of SciPy's sparse arrays."""
NEVER = 1e4
"""The logit that settles a class which no item has, or every item has."""


class Linear(NamedTuple):
    weight: Float[Tensor, "dim classes"]
    bias: Float[Tensor, " classes"]

    def logits(self, rows: Matrix) -> Float[Tensor, "items classes"]:
        weight = self.weight.to(rows) if isinstance(rows, Tensor) else self.weight.numpy()
        return torch.as_tensor(rows @ weight).float() + self.bias


@contextmanager
def _fitting() -> Iterator[None]:
    """It stops at its budget. A second pool of threads would only contend with the first."""
    with threadpool_limits(1, "blas"), warnings.catch_warnings(action="ignore"):
        yield


def _standardised(rows: Matrix) -> tuple[Any, Tensor, Tensor]:
    """With the mean and the deviation. Sparse rows stay as they are."""
    from sklearn.preprocessing import StandardScaler

    if not isinstance(rows, Tensor):
        return rows, torch.zeros(rows.shape[1]), torch.ones(rows.shape[1])
    scaled = (scaler := StandardScaler()).fit_transform(rows.numpy())
    return scaled, torch.from_numpy(scaler.mean_), torch.from_numpy(scaler.scale_)


def _unscaled(weight: Any, bias: Any, mean: Tensor, deviation: Tensor) -> Linear:
    own = torch.from_numpy(weight).double().T / deviation[:, None]
    return Linear(own.float(), (torch.from_numpy(bias) - mean.double() @ own).float())


def fit_logistic(
    rows: Matrix, labels: Tensor, classes: int, strength: float, iterations: int = 100
) -> Linear:
    """The least summed cross-entropy plus `strength` |W|² / 2, on standardised rows.

    With marks [items, classes] as labels, each class is fitted against its absence.
    """
    from sklearn.linear_model import LogisticRegression

    def fitted(targets: Tensor, count: int) -> tuple[Any, Any]:
        weight, bias = np.zeros((count, rows.shape[1])), np.full(count, -NEVER)
        bias[present := targets.unique().numpy()] = 0
        if len(present) > 1:
            # Two classes get one column of weights, which costs twice what a softmax's two would.
            fit = LogisticRegression(C=(1 + (len(present) == 2)) / strength, max_iter=iterations)
            own = present[-len(fit.fit(scaled, targets.numpy()).coef_) :]
            weight[own], bias[own] = fit.coef_, fit.intercept_
        return weight, bias

    scaled, *scale = _standardised(rows)
    with _fitting():
        if labels.ndim == 1:
            return _unscaled(*fitted(labels, classes), *scale)
        each = zip(*(fitted(marks.long(), 2) for marks in labels.T), strict=True)
    weight, bias = (np.diff(np.stack(pairs), axis=1)[:, 0] for pairs in each)
    return _unscaled(weight, bias, *scale)


def fit_ridge(rows: Tensor, marks: Float[Tensor, "items classes"]) -> Linear:
    """Least squares to ±1 on standardised rows, with the penalty that leave-one-out prefers."""
    from sklearn.linear_model import RidgeCV

    scaled, *scale = _standardised(rows.double())
    with warnings.catch_warnings(action="ignore"):
        fit = RidgeCV(np.logspace(-3, 3, 10)).fit(scaled, 2 * marks.double().numpy() - 1)
    return _unscaled(fit.coef_, fit.intercept_, *scale)
