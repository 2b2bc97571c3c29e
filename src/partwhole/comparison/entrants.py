"""Which models take part in a comparison."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from partwhole.data import KINDS, Collection, Kind
from partwhole.data.leakage.learned import Learned
from partwhole.datasets.detection import Kinds
from partwhole.errors import SettingError
from partwhole.models import find_system, model_names
from partwhole.settings import DataSettings, Settings, updated
from partwhole.tasks.classify import Classify
from partwhole.training.encoders import with_encoder


class Entrant(NamedTuple):
    name: str
    """As it was written, such as capsnet:uniform."""
    model: str
    settings: Settings[Any]
    before: Learned = Learned()
    """What it knows from the run that it starts from."""

    @property
    def options(self) -> list[str]:
        return self.name.split(":")[1:]

    @property
    def folder(self) -> str:
        plain = self.name.replace(":", "-")
        is_safe = re.fullmatch(r"[a-z0-9=.-]{1,60}", plain)
        return (
            plain
            if is_safe
            else f"{self.model}-{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"
        )

    @property
    def is_uniform(self) -> bool:
        config = self.settings.model
        routing = getattr(config, "routing", "dynamic")
        return routing == "uniform" or (
            routing in ("dynamic", "em") and getattr(config, "iterations", None) == 1
        )


def parse_entrant(written: str) -> Entrant:
    """NAME, then after each colon a routing, or FIELD=VALUE for lr or a setting of the model."""
    model, *options = (piece.strip() for piece in written.split(":"))
    settings = find_system(model := model.lower()).preset("default")
    for option in options:
        field, _, value = option.partition("=")
        if not value:
            has_choice = hasattr(settings.model, "routing") or field.lower() != "uniform"
            field, value = ("routing", field.lower()) if has_choice else ("iterations", "1")
        field = field.lower().removeprefix("model.")
        is_list = isinstance(getattr(settings.model, field.replace("-", "_"), None), tuple)
        change = {field: value.split(",") if is_list else value}
        settings = updated(settings, change if field == "lr" else {"model": change})
    return Entrant(":".join([model, *options]), model, settings)


def kinds_for(written: Sequence[str]) -> Kinds:
    """What the data may be. Models that are named settle it, as they do for train."""
    own = [find_system(parse_entrant(name).model).model_class().reads for name in written]
    return [kind for kind in KINDS.values() if not own or any(kind in kinds for kinds in own)]


def _suits(entrant: Entrant, kind: type[Kind], data: Collection) -> bool:
    system, config = find_system(entrant.model), entrant.settings.model
    task = system.task_for(config, data)
    return (
        kind in system.model_class().reads
        and issubclass(task, Classify)
        and task.suits(config, data)
    )


def _made_uniform(capsules: Sequence[Entrant], otherwise: str) -> Entrant:
    """The first whose routing can be turned off, with its other settings kept."""
    for entrant in capsules:
        if {"iterations", "routing"} & vars(entrant.settings.model).keys():
            kept = [o for o in entrant.options if "=" in o and not o.startswith("routing")]
            return parse_entrant(":".join([entrant.model, *kept, "uniform"]))
    return parse_entrant(f"{otherwise}:uniform")


def choose_entrants(
    written: Sequence[str], kind: type[Kind], collection: Collection
) -> list[Entrant]:
    """Those that are named or that suit, then uniform routing and the baseline if they lack."""
    several = any(item.several is not None for item in collection.items)
    systems = {name: find_system(name) for name in model_names()}
    suited = [
        name
        for name, system in systems.items()
        if system.baseline and _suits(parse_entrant(name), kind, collection)
    ]
    items = f"{kind.noun}{' with several labels' * several}"
    if not suited:
        raise SettingError(f"No capsule model classifies {items}.")
    entrants = [parse_entrant(name) for name in written or suited]
    for entrant in entrants:
        if not _suits(entrant, kind, collection):
            raise SettingError(
                f"{entrant.model} does not classify {items}. Choose from: {', '.join(suited)}."
            )
    if not (capsules := [entrant for entrant in entrants if systems[entrant.model].baseline]):
        entrants += (capsules := [parse_entrant(suited[0])])
    if not any(entrant.is_uniform for entrant in capsules):
        entrants.append(_made_uniform(capsules, suited[0]))
    elif not written and all(entrant.is_uniform for entrant in capsules):
        entrants.append(parse_entrant(f"{capsules[0].name}:iterations=3"))
    baseline = systems[capsules[0].model].baseline
    if baseline and all(entrant.model != baseline for entrant in entrants):
        # The baseline gets the same pretrained start, or the start would be what is compared.
        starts = ("encoder=", "backbone=", "init=")
        kept = [option for option in capsules[0].options if option.startswith(starts)]
        entrants.append(parse_entrant(":".join([baseline, *kept])))
    return list({entrant.name: entrant for entrant in entrants}.values())


def on_one_encoder(
    entrants: list[Entrant], collection: Collection, kind: type[Kind], reading: DataSettings
) -> list[Entrant]:
    """The baseline takes the encoder that the first capsule model chooses, unless it has a start or
    a network of its own."""
    first = next(entrant for entrant in entrants if find_system(entrant.model).baseline)
    system = find_system(first.model)
    config = with_encoder(replace(first.settings, data=reading), system, collection, kind).model
    if not getattr(config, "encoder", None):
        return entrants
    shared = {"encoder": config.encoder, "encoder_rate": config.encoder_rate}

    def seated(entrant: Entrant) -> Entrant:
        own = {"encoder", "init", *getattr(entrant.settings.model, "of_scratch", ())}
        given = {option.partition("=")[0].replace("-", "_") for option in entrant.options}
        if entrant is not first and (entrant.model != system.baseline or own & given):
            return entrant
        changes = {name: value for name, value in shared.items() if name not in given}
        return entrant._replace(settings=updated(entrant.settings, {"model": changes}))

    return [*map(seated, entrants)]
