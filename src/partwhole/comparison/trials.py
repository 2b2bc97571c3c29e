"""The runs of a comparison. Each is an ordinary run, with its outcome saved beside it."""

import hashlib
import json
import logging
import time
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, cast

from partwhole.comparison.entrants import Entrant
from partwhole.comparison.rounds import Round
from partwhole.data import Split
from partwhole.data.checks import Checked
from partwhole.errors import RunError, log
from partwhole.files import write_file
from partwhole.models.base import count_parameters
from partwhole.models.shared.configs import is_named
from partwhole.runs.folder import RunFolder
from partwhole.runs.run import Run
from partwhole.settings import DataSettings, Settings, updated
from partwhole.tasks import Pass
from partwhole.tasks.classify import Classify
from partwhole.tasks.robustness import disturbed
from partwhole.training.launching import begin, go_on, usable_device
from partwhole.training.planning import Job, Surveyed, plan

Outcome = dict[str, Any]
ITEMS_DISTURBED, ITEMS_DISTURBED_ON_ENCODER = 500, 60


@dataclass(frozen=True)
class Trials:
    entrants: list[Entrant]
    rounds: list[Round]
    checked: Checked
    first_jobs: dict[str, Job]
    """Each model's plan for the first round, until it has trained."""

    @classmethod
    def planned(
        cls,
        entrants: list[Entrant],
        rounds: list[Round],
        checked: Checked,
        reading: DataSettings,
        budget: Mapping[str, float],
        batch_size: int | None,
        device: str,
    ) -> "Trials":
        """Give all one budget and batch, and refuse any that cannot train before one does."""
        batch_size = entrants[0].settings.batch_size if batch_size is None else batch_size
        settled, jobs = [], {}
        for entrant in entrants:
            shared = {**budget, "batch_size": batch_size, "device": device}
            entrant = entrant._replace(
                settings=updated(replace(entrant.settings, data=reading), shared)
            )
            jobs[entrant.name] = _plan(entrant, rounds[0], checked)
            budget = jobs[entrant.name].record.settings.budget
            settled.append(entrant._replace(settings=updated(entrant.settings, budget)))
        return cls(settled, rounds, checked, jobs)

    @property
    def shared(self) -> Settings[Any]:
        return self.entrants[0].settings

    @property
    def terms(self) -> dict[str, Any]:
        """What must not change within one folder. Models and seeds can be added."""
        first = [astuple(each.split)[:-1] for each in self.rounds if each.seed < 2]
        encoder = getattr(self.shared.model, "encoder", None)
        return ({"encoder": encoder} if is_named(encoder) else {}) | {
            "data": self.checked.collection.fingerprint,
            "reading": asdict(self.shared.data),
            "budget": self.shared.budget,
            "batch_size": self.shared.batch_size,
            "splits": hashlib.sha256(ascii(first).encode()).hexdigest(),
        }

    def run(self, folder: Path, *, quiet: bool) -> dict[str, list[Outcome]]:
        """Each model's outcome in each round. Models take turns, to be timed alike."""
        outcomes: dict[str, list[Outcome]] = {entrant.name: [] for entrant in self.entrants}
        turns = [(each, entrant) for each in self.rounds for entrant in self.entrants]
        for at, (each, entrant) in enumerate(turns, 1):
            file = folder / entrant.folder / each.name / "outcome.json"
            _require_split(RunFolder(file.parent), each.split)
            if not file.exists():
                log.info("Run %d of %d: %s, %s", at, len(turns), entrant.name, each.name)
                run = self._trained(entrant, each, RunFolder(file.parent), quiet)
                write_file(file, json.dumps(self._outcome(run)))
            outcomes[entrant.name].append(json.loads(file.read_bytes()))
        return outcomes

    def _trained(self, entrant: Entrant, each: Round, folder: RunFolder, quiet: bool) -> Run:
        level = log.level
        log.setLevel(logging.ERROR)
        try:
            job = self.first_jobs.pop(entrant.name, None) if each is self.rounds[0] else None
            if folder.record.exists():
                return go_on(
                    folder, folder.read_record(), self.checked.collection, report=False, quiet=quiet
                )
            return begin(
                folder, job or _plan(entrant, each, self.checked), report=False, quiet=quiet
            )
        finally:
            log.setLevel(level)

    def _outcome(self, run: Run) -> Outcome:
        record, device = run.record, next(run.model.parameters()).device
        test = self.checked.collection.subset(record.split.test)
        held = Pass(run.model, record.task_on_own(test).load(test, record.classes, device))
        start = time.perf_counter()
        right = (task := cast(Classify, run.model.task)).are_right(held)
        seconds = time.perf_counter() - start
        last = RunFolder(run.path).history()[-1]
        repeats = sum(each.seed == 0 for each in self.rounds)
        is_encoded = any(
            is_named(getattr(e.settings.model, "encoder", None)) for e in self.entrants
        )
        most = ITEMS_DISTURBED_ON_ENCODER if is_encoded else ITEMS_DISTURBED
        return {
            "right": right.int().tolist(),
            "baselines": {n: own.int().tolist() for n, own in task.baselines_right(held).items()},
            "parameters": count_parameters(run.model),
            "step_seconds": last["seconds"] / last["step"],
            "items_per_second": len(test) / seconds,
            **disturbed(held, most // repeats),
        }


def _plan(entrant: Entrant, each: Round, checked: Checked) -> Job:
    settings = replace(entrant.settings, seed=each.seed)
    data = Surveyed(checked, each.split, entrant.before)
    return plan(entrant.model, "default", settings, data, usable_device(settings))


def _require_split(folder: RunFolder, wanted: Split) -> None:
    if folder.record.exists():
        found = folder.read_record().split
        if (found.train, found.test) != (wanted.train, wanted.test):
            raise RunError(f"{folder.path} was trained on another split.\nChoose another --out.")
