"""The finder's networks, and how they learn from made-up scenes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from partwhole.data import Batch, Collection, Item, Source
from partwhole.data.kinds.scenes import SceneKind
from partwhole.data.readers.scenes import Scenes
from partwhole.distributed import current_processes
from partwhole.figures import Figure
from partwhole.geometry import compose, invert
from partwhole.models.base import Inference, Model, Task
from partwhole.models.finder import FinderConfig
from partwhole.models.finder.candidates import joined
from partwhole.models.finder.cast import NOTHING
from partwhole.models.finder.catalogue import Catalogue
from partwhole.models.finder.conclusions import concluded
from partwhole.models.finder.judge import Judge, judge_loss
from partwhole.models.finder.lessons import frames_to_judge, parts_to_teach
from partwhole.models.finder.pictures import pictures
from partwhole.models.finder.refusals import require_crops, require_distinct
from partwhole.models.finder.rehearsal import rehearsal
from partwhole.models.finder.search import levels, tiles
from partwhole.models.finder.stage import Stage, Staged
from partwhole.models.finder.study import Study
from partwhole.nn.frames import Agreement, Framed, FrameVotes, RingSampler, edge_parts
from partwhole.seeding import seeded
from partwhole.tasks.find import Find
from partwhole.tasks.find.searching import Found, Search

REHEARSAL_SEED = 1


class Finder(Model):
    reads, tasks = (SceneKind,), (Find,)
    score_meaning = "A score is the belief, from 0 to 1, that the best object is of that class."

    def __init__(self, config: FinderConfig, task: Task) -> None:
        super().__init__(config, task)
        assert config.window and config.width and config.filters and config.rigid is not None
        self.channels, classes = 3 if config.colour else 1, len(task.classes)
        self.rings = RingSampler(self.channels, backend=task.backend)
        self.voter = FrameVotes(self.rings.features, classes, width=config.width)
        self.agreement = Agreement(1.5 + max(config.window) / 16, backend=task.backend)
        self.judge = Judge(self.channels, classes, config.window, config.filters, task.backend)
        self.catalogue = Catalogue(classes, config.window, rigid=config.rigid)
        self.study: Study | None = None
        self.stage: Stage | None = None
        self._rehearsed: tuple[list[Item], list[Scenes]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds none of the data."""
        return vars(self) | dict.fromkeys(["study", "stage", "_rehearsed"])

    @classmethod
    def adapt(cls, config: FinderConfig, task: Any) -> FinderConfig:
        study = Study(task.examples, task.classes, config)
        require_crops(study)
        require_distinct(study)
        return cls.sized(config, study)

    @staticmethod
    def sized(config: FinderConfig, study: Study) -> FinderConfig:
        is_hard = not study.rigid or len(study.classes) > 8
        scenes = 3 if study.rigid else 8 if study.is_large else 5
        return replace(
            config,
            colour=study.colour,
            rigid=study.rigid,
            window=config.window or study.window,
            width=config.width or (128 if is_hard else 96),
            filters=config.filters or (32 if is_hard else 16),
            scenes=config.scenes or 16 * round(scenes * max(len(study.classes) / 3, 1) ** 0.4),
        )

    def prepare(self, train: Source) -> None:
        self.take(Study(train.items, self.task.classes, self.config))

    def take(self, study: Study) -> None:
        """Get ready to learn these examples."""
        self.study = study
        self.catalogue.fill(study)
        if study.rigid:
            self.voter.symmetry.copy_(
                torch.tensor([shape.near_symmetry[0] for shape in study.shapes])
            )
        self.stage = Stage(study)

    def parts(self, images: Tensor, *, mirror: bool = False) -> Framed:
        """Edges count from an eighth of the examples' contrast, or of a fainter image's own."""
        low, high = images.flatten(1).aminmax(dim=1)
        least = (0.04 * (high - low).clamp(max=self.catalogue.contrast)).clamp_min(0.003)
        return edge_parts(images, least, mirror=mirror, backend=self.task.backend)

    def infer(self, inputs: Tensor) -> Inference:
        with torch.no_grad():
            scenes = Scenes.of(inputs, self.channels)
            return self.find(scenes, self.config.scales).inference(len(inputs))

    def find(
        self,
        scenes: Scenes,
        scales: tuple[float, float],
        report: Callable[[float], None] = lambda share: None,
    ) -> Found:
        """It reports the share of the work that is done."""
        work = [
            t for level in levels(self.catalogue.units, scales) for t in tiles(self, scenes, level)
        ]
        found = []
        while work:  # A tile keeps its finer pixels, so none is held once it is searched.
            found.append(work.pop(0).search())
            report(len(found) / (len(found) + len(work)))
        return concluded(joined(found), self.catalogue, scenes, scales, self.config.mirror)

    def finest(self, scales: tuple[float, float]) -> float:
        """The width of the smallest pixel that a search looks at."""
        steps = (
            level.fine_step if self.config.rigid else level.step
            for level in levels(self.catalogue.units, scales)
        )
        return min(steps)

    def rehearsal(self, train: Source) -> Search:
        """Made-up scenes to search, with at most one object in each."""
        if self._rehearsed is None:
            with seeded(REHEARSAL_SEED):
                self.study = self.study or Study(train.items, self.task.classes, self.config)
                self._rehearsed = rehearsal(self.study, self.catalogue)
        items, pictures = self._rehearsed
        source = Source.load(Collection("The made-up scenes", items), train.kind, train.device)
        return Search(self, source, (0.8, 1.25), pictures)

    def pictures(self, held: Search) -> Iterator[Figure]:
        return pictures(self, held)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Beside those of the batch, examples that are often misjudged get further scenes."""
        assert self.stage
        usual, device = torch.full(self.stage.cast.labels.shape, 0.2), batch.inputs.device
        difficulty = self.memory.setdefault("difficulty", usual)
        extra = max(self.config.scenes - len(batch.indices), 1)
        shares = self.stage.cast.shares * (difficulty + 0.1)
        examples = torch.cat([batch.indices, shares.multinomial(extra, replacement=True)])
        # Things that vary need many scenes, and rigid ones need much of each.
        each, seconds = (32, len(examples)) if self.config.rigid else (12, len(examples) // 3)
        with torch.autocast(device.type, enabled=False), torch.autocast("cpu", enabled=False):
            staged = Staged._make(values.to(device) for values in self.stage.scenes(examples))
            parts, layers = parts_to_teach(self.parts(staged.images), staged, each)
        labels = staged.labels[parts.image_of, layers].where(layers >= 0, NOTHING)
        relations = compose(invert(parts.frames), staged.frames[parts.image_of, layers])
        said, distance = (
            self.voter.relations(self.rings(staged.images, parts)),
            self.agreement.distance,
        )
        with torch.no_grad():
            agreed, _ = self.agreement(self.voter.cast(said, parts, 0.005)[0])
        wholes = frames_to_judge(agreed, staged, distance, seconds)
        verdicts = self.judge(staged.images, wholes)
        judged, misses = judge_loss(verdicts, wholes, staged, self.voter.symmetry, 0.8 * distance)
        _follow(difficulty, examples, misses[: len(examples)].cpu())
        votes = self.voter.loss(said, relations, labels)
        return {"loss": votes + judged, "votes_loss": votes, "judge_loss": judged}


def _follow(difficulty: Tensor, examples: Tensor, misses: Tensor) -> None:
    """A running mean of each example's misses, which are NaN where it was not tried."""
    rows = torch.stack([misses.nan_to_num(), ~misses.isnan()], 1)
    sums = torch.zeros(len(difficulty), 2).index_add_(0, examples, rows)
    totals, counts = current_processes().total(sums).unbind(1)
    difficulty.lerp_(totals / counts.clamp_min(1), 0.4 * counts.clamp_max(1))
