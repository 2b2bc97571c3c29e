"""Telling good pieces from defective ones, having seen only good ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from partwhole.data import Array, Collection, Source, Split
from partwhole.data.checks import Checked
from partwhole.data.leakage.groups import bundles, sets_of
from partwhole.data.readers.scenes import read_scene
from partwhole.errors import listed, log
from partwhole.evaluation.summary import FAULT_COLUMNS, fault_rows
from partwhole.evaluation.thresholds import fewest_for, promises, threshold_for
from partwhole.figures import Figure, Table
from partwhole.figures.heat import marked, regions_of
from partwhole.seeding import CPU
from partwhole.tasks.base import Evaluation, Prediction, Task, TrainingSplit, write_table
from partwhole.tasks.check.inspecting import Inspection, Review
from partwhole.tasks.check.labels import faults_of, good_to_learn
from partwhole.tasks.check.measures import by_kind, measured
from partwhole.tasks.check.pictures import pictures, unlike_the_rest
from partwhole.tasks.drawn import file_names, require_place, write_picture
from partwhole.tasks.passes import Pass

LONGEST_MAP, HELD_OUT_EVERY, FEWEST_TO_HOLD_OUT = 384, 5, 5
ONLY_GOOD = (
    "Each was scored against the others, and they set the threshold. To measure misses and false "
    "alarms, evaluate on new pictures: good/ beside a folder for each kind of fault."
)


@dataclass(frozen=True)
class Check(Task):
    good: Source | None = field(default=None, compare=False, repr=False)
    """The training pictures, while a run is being planned."""
    false_alarms: float | None = field(default=None, compare=False)
    """What one call allows, in place of the run's own share."""

    is_validated = False

    @classmethod
    def split(cls, checked: Checked, seed: int, before: Array, *, with_test: bool) -> Split:
        """Only good pictures train. Faults beside them are tested on, with a fifth of the good."""
        data = checked.collection
        good, offered = good_to_learn(data), data.indices("train")
        split = checked.split(seed, stratify=False, before=before, holds_out=False)
        numbers = bundles(data, checked.copies)
        left_out = {*split.unused, *offered} - {*good}.difference(split.unused)
        if len(good) < len(offered) == len(data) and with_test:
            own = sets_of(numbers, sorted(good, key=data.digests.__getitem__))
            order = np.random.default_rng(seed).permutation(len(own))
            held = order[::HELD_OUT_EVERY] if len(own) >= FEWEST_TO_HOLD_OUT else ()
            split = replace(split, test=sorted([*left_out, *(at for n in held for at in own[n])]))
            left_out = set()
        split = replace(split, unused=tuple(sorted(left_out)))
        splits = split.train, split.validation, split.test
        return replace(
            split, ties=[tie for own in splits for tie in sets_of(numbers, own) if tie[1:]]
        )

    def shown(self, train: Collection) -> Task:
        return replace(self, good=Source.load(train, self.kind, CPU))

    @property
    def labels(self) -> Sequence[str]:
        return ("defective",)

    def see(self, model: Any, source: Source) -> Pass:
        return Inspection(model, source)

    def examine(self, model: Any, source: Source) -> Pass:
        return Inspection(model, source, with_bag=True)

    def stand_in(self, model: Any, train: Source) -> Pass:
        return Review(model, train)

    def settle(self, model: Any, train: Source) -> None:
        model.learn(train)
        if odd := unlike_the_rest(model, train):
            log.warning(
                "These training pictures look unlike the rest:\n%s\nThe report shows where. Take "
                "out any that is not good, and add more like any that is.",
                listed([train.items[at].name for at in odd]),
            )

    # The threshold.

    def allowing(self, false_alarms: float) -> Task:
        return replace(self, false_alarms=false_alarms)

    def limit(self, model: Any) -> float:
        """The score above which a piece is defective."""
        return float(model.margin) * threshold_for(*self._promise(model))

    def _promise(self, model: Any) -> tuple[Tensor, float]:
        """The scores of the good pictures, counting copies once, and the share to be flagged."""
        scores = model.good_scores[model.good_keys[:, 2] > 0].cpu()
        return scores, self.false_alarms or model.config.false_alarms

    def _caveat(self, model: Any) -> str:
        scores, share = self._promise(model)
        if promises(len(scores), share):
            return ""
        return (
            f"Too few good pictures to promise {100 * share:g}% false alarms: that takes "
            f"{fewest_for(share):,}, and there {'are' if scores[1:].numel() else 'is'} "
            f"{len(scores):,}, counting copies once. The threshold is an estimate."
        )

    # Scoring.

    def validate(self, held: Pass) -> Evaluation:
        assert isinstance(held, Inspection)
        threshold = self.limit(held.model)
        if not isinstance(held, Review):
            return measured(held, faults_of(held.source.items), threshold)
        is_flagged = held.model.good_scores.double() > threshold
        share = float(is_flagged.double().mean())
        return {"split": "train", "flagged_share": share, "threshold": threshold}

    def evaluate(self, held: Pass, train: TrainingSplit) -> Evaluation:
        assert isinstance(held, Inspection)
        is_review = isinstance(held, Review)
        held.good = held.source if is_review else train()
        note = f"{ONLY_GOOD * is_review} {self._caveat(held.model)}".strip()
        return self.validate(held) | ({"note": note} if note else {})

    def figures(self, held: Pass) -> Iterator[Figure]:
        assert isinstance(held, Inspection)
        faults = None if isinstance(held, Review) else faults_of(held.source.items)
        yield from pictures(held, faults, threshold := self.limit(held.model))
        if faults and (rows := fault_rows(by_kind(held.inspected.scores, faults, threshold))):
            caption = "Each kind is held against all the good pieces."
            yield Table("Kinds of fault", caption, FAULT_COLUMNS, rows)

    def steadiness(self, still: Pass, disturbed: Pass) -> tuple[str, float]:
        before, after = (each.scores > self.limit(still.model) for each in (still, disturbed))
        return "unchanged", float((before == after).double().mean())

    # Using a run.

    def answers(self, seen: Pass) -> list[dict[str, Any]]:
        assert isinstance(seen, Inspection)
        threshold, answers = self.limit(seen.model), []
        if self.false_alarms and (caveat := self._caveat(seen.model)):
            log.warning(caveat)
        for at, score in enumerate(seen.inspected.scores.tolist()):
            answer: dict[str, Any] = {"label": "good", "threshold": threshold, "regions": []}
            if score > threshold:
                heat = seen.heat_map(at, LONGEST_MAP).numpy()
                answer |= {
                    "label": "defective",
                    "regions": regions_of(heat, threshold, seen.size(at)),
                }
            answers.append(answer)
        return answers

    def told(self, prediction: Prediction) -> str:
        score, regions = prediction["scores"]["defective"], prediction["regions"]
        boxes = [" ".join(map(str, box)) for box in regions]
        places = "; ".join(boxes[:3] + ["..."] * (len(boxes) > 3))
        sign = ">" if regions else "≤"
        against = f"{score:.3f} {sign} {prediction['threshold']:.3f}"
        return f"{prediction['label']:9}  {against}  {places}".rstrip()

    def require_writable(self, out: Path) -> None:
        require_place(out, ".csv")

    def write(self, seen: Pass, out: Path) -> None:
        """A table, or a folder that has it and each picture under its heat map."""
        assert isinstance(seen, Inspection)
        if out.suffix.lower() == ".csv":
            return super().write(seen, out)
        out.mkdir(parents=True, exist_ok=True)
        predictions, items = self.predictions(seen), seen.source.items
        write_table(predictions, out / "predictions.csv")
        for at, (name, told) in enumerate(zip(file_names(items), predictions, strict=True)):
            image = Image.fromarray(read_scene(items[at], 3).pixels[0].numpy())
            heat = seen.heat_map(at, LONGEST_MAP).numpy()
            write_picture(out / name, marked(image, heat, told["threshold"], told["regions"]))
        flagged = sum(told["label"] == "defective" for told in predictions)
        log.info(
            "%s of %s are defective. Their heat maps are in %s",
            f"{flagged:,}",
            f"{len(items):,}",
            out,
        )

    def outputs(self, model: Any) -> Callable[[Tensor], dict[str, Tensor]]:
        model.require_exportable()
        threshold = self.limit(model)

        def outputs(inputs: Tensor) -> dict[str, Tensor]:
            inspected = model.inspect(inputs)
            return {
                "scores": inspected.scores[:, None],
                "threshold": torch.full_like(inspected.scores, threshold),
                "heat_map": model.heat_maps(inspected, self.image_shape[1:]),
                "embedding": inspected.embedding,
            }

        return outputs
