"""The one loop that trains every model."""

import math
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import Tensor

from partwhole.data import Source
from partwhole.data.encoding import encoded_ahead
from partwhole.distributed import Processes
from partwhole.errors import Diverged, Interrupted, RunError
from partwhole.models.base import Model, count_parameters
from partwhole.nn.frozen import frozen_encoder
from partwhole.optim.following import build_optimizer, set_rates, set_training
from partwhole.runs.folder import RunFolder
from partwhole.seeding import seeded
from partwhole.settings import Settings
from partwhole.tasks import Metrics
from partwhole.tasks.passes import progress as progress_lines
from partwhole.training.checkpoint import State, load_checkpoint, save_checkpoint
from partwhole.training.keeping import Keeper, changing_weights, copied_weights, without_frozen
from partwhole.training.progress import Display, board
from partwhole.training.sampling import batch_indices, steps_per_epoch
from partwhole.training.signals import stop_requests

if TYPE_CHECKING:
    from lightning_fabric import Fabric


VALIDATIONS_PER_PHASE = 10
MOST_STEPS_BETWEEN_VALIDATIONS = 5000
SECONDS_BETWEEN_CHECKPOINTS = 60
MOST_OF_MINUTES_ENCODING = 0.8


class Trainer:
    """Trains a model up to its budget, from the folder's checkpoint if there is one."""

    def __init__(
        self,
        folder: RunFolder,
        settings: Settings[Any],
        model: Model,
        train: Source,
        validation: Source,
        fabric: "Fabric",
        processes: Processes,
    ) -> None:
        self.folder, self.settings, self.model, self.fabric = folder, settings, model, fabric
        self.train, self.validation = (
            replace(s, device=fabric.device) for s in (train, validation)
        )
        self.processes, self.task = processes, model.task
        is_rare = settings.data.balance == "rare"
        self.pool = self.task.balanced(train) if is_rare else torch.arange(len(train))
        self.is_balanced = len(self.pool) > len(train)
        set_training(settings.recipe, model.to(fabric.device))
        optimizer = build_optimizer(settings.recipe, model, settings.lr, settings.batch_size)
        self.state = State()
        if folder.checkpoint.exists():
            self.state = load_checkpoint(folder.checkpoint, model, optimizer)
        elif folder.weights.exists():
            raise RunError(
                f"{folder.checkpoint} is missing, so the run can predict but not resume."
            )
        self.optimizer: Any = optimizer
        self.takes_steps = count_parameters(model) > 0
        if self.takes_steps:
            self.wrapped, self.optimizer = self.fabric.setup(model, optimizer)
            self.wrapped.mark_forward_method("loss")
        self.keeper = Keeper(folder, model, writes=processes.leads)
        self.last_good = self.state.step, copied_weights(model)
        self._begin_phase()

    def _begin_phase(self) -> None:
        """A new budget starts the schedule again, over what is left of that budget."""
        state, settings = self.state, self.settings
        epoch = steps_per_epoch(len(self.pool), settings.batch_size)
        self.last_step = settings.steps or math.ceil(round((settings.epochs or 0) * epoch, 6)) or 1
        if settings.budget == state.budget:
            return
        spent = state.elapsed / 60 if settings.minutes else state.step
        if spent >= (settings.minutes or self.last_step):
            raise RunError(
                f"{self.folder.path} has already trained for {state.step:,} steps "
                f"({state.step / epoch:.3g} epochs, {state.elapsed / 60:.2g} minutes).\n"
                "To go on, give a larger total with --epochs, --steps or --minutes."
            )
        state.budget, state.finished = settings.budget, False
        state.phase_step, state.phase_elapsed = state.step, state.elapsed

    def progress(self) -> float:
        """How much of this phase's budget is spent, from 0 to 1."""
        state = self.state
        if self.settings.minutes is None:
            return (state.step - state.phase_step) / (self.last_step - state.phase_step)
        allowed = 60 * self.settings.minutes - state.phase_elapsed - state.wrap_up
        return min((state.elapsed - state.phase_elapsed) / max(allowed, 1e-9), 1)

    def fit(self, *, quiet: bool) -> None:
        state = self.state
        if self.processes.leads:
            self.folder.rewind_history(state.step)
        self._encode()
        self._checkpoint()
        origin = time.monotonic() - state.elapsed
        boards = (
            self.folder.path / "tensorboard"
            if self.settings.tensorboard and self.processes.leads
            else None
        )
        with (
            Display(quiet=quiet) as display,
            stop_requests() as stop,
            board(boards, state.step) as plot,
        ):
            with self._inspecting():
                later = self.model.prepare(self.train) or {}
            progress = self.progress()
            while (
                self.takes_steps and not state.finished and (progress < 1 or self.task.is_validated)
            ):
                losses = self.step(progress)
                now = time.monotonic()
                # Every process acts on the same clock, and on a request that any one of them got.
                state.elapsed, state.wrap_up, unsaved, stops = self.processes.largest(
                    now - origin, state.wrap_up, now - self.saved_at, stop.is_set()
                )
                before, progress = progress, max(progress, self.progress())
                is_over = progress >= 1
                for work in {work for at, work in later.items() if before < at <= progress < 1}:
                    with self._inspecting():
                        work()
                state.finished = is_over and self.task.is_validated
                is_due = is_over or _is_validation_due(state.step, before, progress)
                validates = is_due and self.task.is_validated
                measures = self._validate() if validates else {}
                if validates or state.step % self.settings.log_every == 0:
                    plot(self._log(measures))
                display.update(state.step, progress, losses | measures)
                if state.finished:
                    self._conclude()
                # A frozen encoder takes longer to write than the steps between validations do.
                saves = is_over or not frozen_encoder(self.model)
                if (validates and saves) or unsaved > SECONDS_BETWEEN_CHECKPOINTS:
                    self._checkpoint()
                if stops and not is_over:
                    self._interrupted()
        if not self.task.is_validated:
            self._settle()

    def _encode(self) -> None:
        """A frozen encoder sees each item once, unless training varies them.

        The minutes count that time, but for what it takes of their last fifth, and the schedule
        begins after it.
        """
        if (encoder := frozen_encoder(self.model)) is None:
            return
        start, state, train = time.monotonic(), self.state, self.train
        is_steady = train.kind.augment == "none"
        report = progress_lines("Encoding", len(self.validation) + len(train) * is_steady)
        with self._inspecting():
            if not state.step:
                encoder.fit(lambda count: train.sample(count).inputs())
            self.validation = encoded_ahead(self.validation, encoder, report)
            if is_steady:
                self.train = encoded_ahead(
                    train, encoder, lambda n: report(len(self.validation) + n)
                )
        if not state.step:
            most = MOST_OF_MINUTES_ENCODING * 60 * (self.settings.minutes or math.inf)
            (spent,) = self.processes.largest(time.monotonic() - start)
            state.elapsed = state.phase_elapsed = min(spent, most)

    def _settle(self) -> None:
        """A stop on the way loses no step, and resuming then takes none."""
        if self.state.unlogged:
            self._log({})
            self._checkpoint()
        self._keep()
        self.state.finished = True
        self._checkpoint()

    def step(self, progress: float) -> Metrics:
        """Train on one batch, and return its losses."""
        state, recipe, start = self.state, self.settings.recipe, time.perf_counter()
        step = state.step - state.phase_step
        set_rates(recipe, self.model, self.optimizer, step, progress, self.settings.batch_size)
        # Weights are known to be good only once they have given a finite loss.
        weights = copied_weights(self.model) if state.step % 20 == 0 else None
        values = self._gradients(progress)
        if not math.isfinite(values["loss"]):
            self._diverged()
        if weights is not None:
            self.last_good = state.step, weights
        if (most := recipe.clip) is not None:
            self.fabric.clip_gradients(
                self.wrapped, self.optimizer, max_norm=most, error_if_nonfinite=False
            )
        self.optimizer.step()
        state.step += 1
        state.seconds += time.perf_counter() - start
        for name, value in values.items():
            total, count = state.unlogged.get(name, (0.0, 0))
            state.unlogged[name] = [total + value, count + 1]
        return values

    def _gradients(self, progress: float) -> Metrics:
        """Of the whole batch, of which each process takes its share, in `accumulate` pieces."""
        settings, processes, step = self.settings, self.processes, self.state.step
        size = min(settings.batch_size, len(self.train)) // processes.size * processes.size
        indices = self.pool[batch_indices(len(self.pool), size, settings.seed, step)]
        pieces = indices.view(processes.size, -1)[processes.rank].tensor_split(settings.accumulate)
        self.optimizer.zero_grad()
        sums = []
        for at, piece in enumerate(pieces, 1):
            key = [processes.rank, at] if processes.size * len(pieces) > 1 else []
            with self.fabric.no_backward_sync(
                self.wrapped, enabled=processes.size > 1 and at < len(pieces)
            ):
                with seeded(settings.seed, step, *key, device=self.train.device):
                    batch = self.train.batch(piece, augment=True)
                    with self.fabric.autocast():
                        losses = self.wrapped.loss(batch, progress)
                share = len(piece) * processes.size / size
                self.fabric.backward(losses["loss"] * share + self._every_weight())
            sums.append(torch.stack([loss.detach().double() for loss in losses.values()]) * share)
        means = processes.total(torch.stack(sums).sum(0)) / processes.size
        return dict(zip(losses, means.tolist(), strict=True))

    def _every_weight(self) -> Tensor | int:
        """Zero. Processes wait for a gradient of each weight, even one that the loss leaves out."""
        weights = self.model.parameters() if self.processes.size > 1 else ()
        return sum(weight.flatten()[:0].sum() for weight in weights if weight.requires_grad)

    @contextmanager
    def _inspecting(self) -> Iterator[None]:
        """Evaluation mode, without gradients, and with randomness that the seed alone decides."""
        self.model.eval()
        with torch.no_grad(), seeded(self.settings.seed, device=self.train.device):
            with without_frozen(self.model) as rest:
                self.processes.follow(rest)
            yield
        set_training(self.settings.recipe, self.model)

    def _validate(self) -> Metrics:
        start = time.monotonic()
        self._require_finite()
        with self._inspecting():
            measures = self.task.validate(
                self.task.examine(self.model, self.validation)
                if len(self.validation)
                else self.task.stand_in(self.model, self.train)
            )
        merit, best = self.task.merit(measures, is_balanced=self.is_balanced), self.state.best
        # On frozen features later weights are seldom worse, and yield to no lead of one item.
        slack = 1.5 / len(self.validation) if frozen_encoder(self.model) else 0
        if merit is None or best is None or merit >= best - slack:
            self.state.best = merit if merit is None or best is None else max(merit, best)
            self._keep(measures.get("threshold"))
        self.state.wrap_up = time.monotonic() - start
        return {f"validation_{name}": value for name, value in measures.items()}

    def doubt(self) -> str | None:
        if self.state.best is None:
            return None
        return self.task.doubt(self.state.best, self.validation, is_balanced=self.is_balanced)

    def _log(self, measures: Metrics) -> Metrics:
        state = self.state
        line = {"step": state.step, "seconds": round(state.seconds, 4)}
        means = {name: total / count for name, (total, count) in state.unlogged.items()}
        line |= means | {"lr": self.optimizer.param_groups[0]["lr"]} | measures
        if self.processes.leads:
            self.folder.log(line)
        state.unlogged = {}
        return line

    def _require_finite(self) -> None:
        """Weights can be finite, yet so large that the outputs are not."""
        with self._inspecting():
            outputs = self.model.infer(
                next(self.train.batches(8 if self.task.is_validated else 1)).inputs
            )
        if not all(
            t.isfinite().all() for t in [*outputs[:2], *changing_weights(self.model).values()]
        ):
            self._diverged()

    def _keep(self, threshold: float | None = None) -> None:
        with self._inspecting():
            self.task.settle(self.model, self.train)
        self.keeper.keep(self.state.step, threshold)

    def _conclude(self) -> None:
        with self._inspecting():
            self.keeper.add(lambda: self.task.conclude(self.model, self.train, self.validation))

    def _checkpoint(self) -> None:
        self._require_finite()
        self.keeper.write()
        if self.processes.leads:
            save_checkpoint(self.folder.checkpoint, self.state, self.model, self.optimizer)
        self.saved_at = time.monotonic()

    def _interrupted(self) -> NoReturn:
        self._checkpoint()
        if self.state.best is None and self.task.is_validated:
            self._keep()
            self.keeper.write()
        raise Interrupted(
            f"Stopped and saved at step {self.state.step:,}. Continue with:\n"
            f"  partwhole resume {shlex.quote(str(self.folder.path))}"
        )

    def _diverged(self) -> NoReturn:
        message = f"The loss stopped being finite at step {self.state.step + 1:,}."
        kept = "the weights that were best on validation"
        if self.state.best is None:
            self.state.step, weights = self.last_good
            self.model.load_state_dict(weights, strict=False)
            self._keep()
            kept = f"the last good weights, from step {self.state.step:,}"
        self.keeper.write()
        raise Diverged(
            f"{message} {self.folder.weights} holds {kept}.\n"
            f"Train again with a lower --lr than {self.settings.lr:g}."
        )


def _is_validation_due(step: int, before: float, after: float) -> bool:
    passed_a_mark = int(after * VALIDATIONS_PER_PHASE) > int(before * VALIDATIONS_PER_PHASE)
    return passed_a_mark or step % MOST_STEPS_BETWEEN_VALIDATIONS == 0
