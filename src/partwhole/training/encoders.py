"""Choosing the encoder that a model sits on, from what its data holds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from partwhole.data import Collection, Kind
from partwhole.data.kinds.images.photographs import are_photographs
from partwhole.data.kinds.images.survey import usual_size
from partwhole.errors import SettingError, log
from partwhole.models import System
from partwhole.models.shared.configs import RANDOM_CONVOLUTIONS, is_named
from partwhole.models.shared.fetching import dinov2_sizes, getting
from partwhole.models.shared.photos import USUAL_SIDE
from partwhole.settings import Settings, updated

MOST_SIGNALS, TEXTS_LOOKED_AT, LEAST_LATIN, LAST_LATIN = 3000, 500, 0.9, "\u024f"
USUAL_SPANS, NAMED_TEXT_RATE = 48, 0.03
Changes = dict[str, dict[str, Any]]


class Offer(NamedTuple):
    """The usual encoder for a kind of item."""

    name: str
    items: str
    """Those that it is better for than training from scratch."""
    suits: Callable[[Collection, Settings[Any]], bool]
    follows: Callable[[str, Collection, Settings[Any]], Changes]
    """The settings that follow from taking this encoder, or another of its kind."""


def _are_photographs(data: Collection, settings: Settings[Any]) -> bool:
    is_drawn = settings.data.ink or settings.data.alpha or data.items[0].layers
    return not is_drawn and are_photographs(data)


def _for_images(name: str, data: Collection, settings: Settings[Any]) -> Changes:
    if name == RANDOM_CONVOLUTIONS:
        raise SettingError("Random convolutions are for signals. Leave out --model.encoder.")
    with getting(name):
        sizes = settings.model.architecture or dinov2_sizes(name)
    size = settings.data.size or usual_size(data, USUAL_SIDE**2)
    return {"model": {"architecture": sizes}, "data": {"size": size}}


def _are_few(data: Collection, settings: Settings[Any]) -> bool:
    return len(data.indices("train")) <= MOST_SIGNALS


def _for_signals(name: str, data: Collection, settings: Settings[Any]) -> Changes:
    if name != RANDOM_CONVOLUTIONS:
        raise SettingError(f"For signals, --model.encoder is {RANDOM_CONVOLUTIONS} or none.")
    return {}


def _are_latin(data: Collection, settings: Settings[Any]) -> bool:
    pool = data.indices("train")
    texts = (str(data.items[at].content)[:1000] for at in pool[:: len(pool) // TEXTS_LOOKED_AT + 1])
    letters = [letter <= LAST_LATIN for text in texts for letter in text if letter.isalpha()]
    return bool(letters) and sum(letters) >= LEAST_LATIN * len(letters)


def _for_texts(name: str, data: Collection, settings: Settings[Any]) -> Changes:
    config = settings.model
    usual = NAMED_TEXT_RATE if is_named(config.encoder) else 0
    rate = usual if config.encoder_rate is None else config.encoder_rate
    return {"model": {"encoder_rate": rate, "spans": config.spans or USUAL_SPANS}}


OFFERS = {
    "images": Offer("facebook/dinov2-small", "photographs", _are_photographs, _for_images),
    "signals": Offer(RANDOM_CONVOLUTIONS, "few signals", _are_few, _for_signals),
    "texts": Offer("intfloat/e5-small-v2", "texts in Latin letters", _are_latin, _for_texts),
}


def with_encoder(
    settings: Settings[Any], system: System, data: Collection, kind: type[Kind]
) -> Settings[Any]:
    """With the model's `encoder` a name or None.

    The choice never depends on what can be fetched, so one command always gives one model.
    """
    config = settings.model
    if not hasattr(config, "of_scratch") or config.encoder is None:
        return settings
    offer, name, usual = OFFERS[kind.noun], config.encoder, system.preset("default")
    own = [
        n for n in config.of_scratch if getattr(config, n, None) != getattr(usual.model, n, None)
    ]
    if is_named(name) and {"recipe", "stem", "backbone"}.intersection(own):
        raise SettingError(
            "A pretrained encoder needs the default preset, and no stem or backbone."
        )
    if not is_named(name):
        is_free = name.lower() == "auto" and not own and not getattr(config, "init", None)
        if not (is_free and offer.suits(data, settings)):
            return settings.with_model(replace(config, encoder=None))
        name = offer.name
        log.info(
            "For %s, the model sits on %s. --model.encoder none trains from scratch.",
            *(offer.items, name),
        )
    changes = offer.follows(name, data, settings)
    reading = changes.get("data", {})
    if "augment" in kind.options and settings.data.augment == usual.data.augment:
        reading["augment"] = "none"
    return updated(
        settings, {"model": {**changes.get("model", {}), "encoder": name}, "data": reading}
    )
