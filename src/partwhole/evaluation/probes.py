"""How much labels can read from frozen features."""

import warnings

import torch
from jaxtyping import Float, Int
from torch import Tensor


def linear_probe(
    train: Float[Tensor, "known dim"],
    labels: Int[Tensor, " known"],
    queries: Float[Tensor, "items dim"],
) -> Int[Tensor, " items"]:
    """The classes that logistic regression on standardised features gives the queries."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if len(labels.unique()) == 1:
        return labels[:1].expand(len(queries))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    with warnings.catch_warnings():
        # The limit on iterations is part of the protocol.
        warnings.simplefilter("ignore", ConvergenceWarning)
        probe.fit(train.numpy(), labels.numpy())
    return torch.from_numpy(probe.predict(queries.numpy()))
