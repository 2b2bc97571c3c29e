"""The simple ways to classify: what a practised user would write in ten lines."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.evaluation.linear import Linear, Matrix, fit_logistic, fit_ridge
from partwhole.evaluation.probes import usual_strength
from partwhole.nn.frozen import FeatureEncoder
from partwhole.nn.losses import class_mask
from partwhole.nn.random_convolutions import RandomConvolutions
from partwhole.tasks.fitted import Fitted, named, within
from partwhole.tasks.passes import Pass

ENCODED_STRENGTH, WORD_STRENGTH = 10, 1 / 30
MOST_SIGNALS, MOST_TEXTS, MOST_WORD_WEIGHTS = 2000, 50_000, 2**21
WORDS = r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]|\w+|[^\w\s]"
"""In a script without spaces, each letter is a word."""


class Baseline(ABC):
    """A linear classifier on some description of the items."""

    name: ClassVar[str]

    @abstractmethod
    def fit(self, seen: Pass, train: Source, classes: int) -> Fitted:
        """`seen` is a sample of `train`, which has been through the model."""

    @abstractmethod
    def described(self, seen: Pass, fitted: Fitted) -> Matrix: ...


class LogisticRegression(Baseline):
    """On the features of the model's encoder, or else on its kind's sketches, such as pixels."""

    name = "logistic_regression"

    def fit(self, seen: Pass, train: Source, classes: int) -> Fitted:
        if (rows := seen.inferred.features) is None:
            return {}
        is_encoded = isinstance(getattr(seen.model, "encoder", None), FeatureEncoder)
        strength = ENCODED_STRENGTH if is_encoded else usual_strength(rows)
        return fit_logistic(rows, seen.truth, classes, strength)._asdict()

    def described(self, seen: Pass, fitted: Fitted) -> Matrix:
        return seen.inferred.features


class Ridge(Baseline):
    """On random convolutions: the model's, if it has them."""

    name = "random_convolutions"

    def fit(self, seen: Pass, train: Source, classes: int) -> Fitted:
        seen, own = seen.sample(MOST_SIGNALS), {}
        if seen.inferred.features is None:
            encoder = self._encoder(seen)
            encoder.fit(lambda count: seen.source.sample(count).inputs())
            own = named("encoder", encoder.state_dict())
        marks = class_mask(seen.truth, (len(seen.source), classes))
        return {**own, **fit_ridge(self.described(seen, own), marks)._asdict()}

    def described(self, seen: Pass, fitted: Fitted) -> Matrix:
        if seen.inferred.features is not None:
            return seen.inferred.features
        (encoder := self._encoder(seen)).load_state_dict(within("encoder", fitted))
        return torch.cat([encoder(b.inputs.cpu()).flatten(1) for b in seen.source.batches(32)])

    def _encoder(self, seen: Pass) -> RandomConvolutions:
        channels, _, length = seen.model.task.image_shape
        return RandomConvolutions(channels, length)


class TfIdf(Baseline):
    """On the words and pairs of words that are in two texts or more. It holds only their hashes."""

    name = "tf_idf"

    def fit(self, seen: Pass, train: Source, classes: int) -> Fitted:
        counts = self._counts(train := train.sample(MOST_TEXTS))
        columns, texts = np.unique(counts.indices, return_counts=True)
        most = min(MOST_WORD_WEIGHTS // classes, np.count_nonzero(texts > 1) or len(texts))
        kept = np.sort(np.argsort(-texts, stable=True)[:most])
        rarity = 1 + np.log((1 + len(train)) / (1 + texts[kept]))
        own = {"columns": torch.tensor(columns[kept]), "rarity": torch.tensor(rarity).float()}
        assert train.labels is not None
        linear = fit_logistic(self._weighed(counts, own), train.labels, classes, WORD_STRENGTH)
        return own | linear._asdict()

    def described(self, seen: Pass, fitted: Fitted) -> Matrix:
        return self._weighed(self._counts(seen.source), fitted)

    def _counts(self, source: Source) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        options = {"n_features": 2**24, "alternate_sign": False, "norm": None, "dtype": np.float32}
        words = HashingVectorizer(ngram_range=(1, 2), token_pattern=WORDS, **options)
        return words.transform(str(item.content) for item in source.items)

    def _weighed(self, counts: Any, fitted: Fitted) -> Matrix:
        from sklearn.preprocessing import normalize

        rows = counts[:, fitted["columns"].numpy()]
        rows.data = (1 + np.log(rows.data)) * fitted["rarity"].numpy()[rows.indices]
        return normalize(rows)


BY_KIND: dict[str, tuple[Baseline, ...]] = {
    "signals": (Ridge(),),
    "texts": (TfIdf(), LogisticRegression()),
}


def _for(source: Source) -> tuple[Baseline, ...]:
    return BY_KIND.get(source.kind.noun, (LogisticRegression(),))


def fit_baselines(seen: Pass, train: Source, classes: int) -> Fitted:
    each = (named(one.name, one.fit(seen, train, classes)) for one in _for(train))
    return {name: tensor for own in each for name, tensor in own.items()}


def baseline_logits(seen: Pass, fitted: Fitted) -> Iterator[tuple[str, Tensor]]:
    """Of each baseline that was fitted, by its name."""
    for one in _for(seen.source):
        if own := within(one.name, fitted):
            yield one.name, Linear(own["weight"], own["bias"]).logits(one.described(seen, own))
