"""What the tasks on 3-D shapes share: how a shape lies, and whether that matters to a model."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from torch import Tensor

from partwhole.data import Array, Collection
from partwhole.data.drawing import draw_clouds
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.shapes.movements import tumbled
from partwhole.data.kinds.shapes.standing import share_an_orientation
from partwhole.data.source import spaced
from partwhole.errors import RunError, log
from partwhole.figures import Figure, Sheet
from partwhole.files import require_new, write_file
from partwhole.geometry.space import rotated
from partwhole.tasks.base import Evaluation, Supervised, Task
from partwhole.tasks.passes import Pass
from partwhole.tasks.ply import file_names

MOST_TURNED = 3000
ADVICE = (
    "This run expects upright shapes, and scores {:.1%} when they are turned at random. If yours "
    "may lie any way, train point2spatialcapsule with --model.orientation any."
)


@dataclass(frozen=True)
class Oriented(Supervised):
    gives_rotation: bool = field(default=False, compare=False, kw_only=True)
    """A model that can stand a shape upright says so here."""
    training: Collection | None = field(default=None, compare=False, kw_only=True)
    """Only while a model adapts its config."""

    @property
    def shapes(self) -> ShapeKind:
        return cast(ShapeKind, self.kind)

    def shown(self, train: Collection) -> Task:
        return replace(self, training=train)

    def wholes(self, labels: Tensor) -> Tensor:
        """The class or category of each whole shape."""
        return labels

    def when_turned(self, held: Pass) -> Evaluation:
        """The main score on shapes turned at random, and how steady and upright they come out."""
        still = held.sample(MOST_TURNED)
        turned = still.instead(tumbled(still.source.inputs()))
        name, score = next(iter(self.validate(turned).items()))
        if not self.gives_rotation:
            return {f"turned_{name}": score, "note": ADVICE.format(score)}
        measures = {f"turned_{name}": score, "unchanged": self.unchanged(still, turned)}
        wholes = self.wholes(still.truth)
        if held.model.config.aligned and share_an_orientation(still.source, wholes):
            cosines = still.rotation[:, 2, 2].clamp(-1, 1)
            measures["up_error"] = float(cosines.acos().rad2deg().median())
        return measures

    def unchanged(self, still: Pass, turned: Pass) -> float:
        return Task.steadiness(self, still, turned)[1]

    def straightening(self, held: Pass) -> Iterator[Figure]:
        if not self.gives_rotation:
            return
        few = held.subset(spaced(len(held.source), 10))
        turned, rows = few.instead(tumbled(few.source.inputs())), []
        for name, seen in ("as it came", few), ("turned at random", turned):
            clouds = seen.source.inputs()
            rows += [(name, draw_clouds(clouds))]
            rows += [("stood up", draw_clouds(rotated(clouds, seen.rotation)))]
        caption = "Each shape, and how the run stands it. The true class is above it."
        names = [item.label or "" for item in few.source.items]
        yield Sheet("Standing upright", caption, rows, names, side=88)

    def rotations(self, seen: Pass) -> list[Array | None]:
        """For each input, in the axes of its file."""
        if not self.gives_rotation:
            return [None] * len(seen.source)
        return [*self.shapes.in_file_axes(seen.rotation).double().numpy()]

    def answers(self, seen: Pass) -> list[dict[str, Any]]:
        rows = zip(super().answers(seen), self.rotations(seen), strict=True)
        return [row if own is None else row | {"rotation": own.tolist()} for row, own in rows]

    def outputs(self, model: Any) -> Callable[[Tensor], dict[str, Tensor]]:
        usual = super().outputs(model)

        def outputs(inputs: Tensor) -> dict[str, Tensor]:
            given = usual(inputs)
            return given | {"rotation": self.shapes.in_file_axes(given["rotation"])}

        return outputs if self.gives_rotation else usual

    @abstractmethod
    def plies(self, seen: Pass) -> Iterator[bytes]:
        """A PLY file for each input."""

    def require_writable(self, out: Path) -> None:
        if (suffix := out.suffix.lower()) in (".csv", ".ply"):
            require_new(out, suffix)

    def write(self, seen: Pass, out: Path) -> None:
        """To a table, to one PLY file, or to a folder with one for each shape."""
        if (suffix := out.suffix.lower()) == ".csv":
            return super().write(seen, out)
        paths = [out] if suffix == ".ply" else [out / name for name in file_names(seen.source.ids)]
        if len(set(paths)) != len(seen.source):
            raise RunError(
                f"{len(seen.source):,} shapes need a file name each. Give --out a folder."
            )
        for path in paths:
            require_new(path, ".ply")
        for path, content in zip(paths, self.plies(seen), strict=True):
            write_file(path, content)
        upright = ", standing upright," * self.gives_rotation
        log.info("Wrote %s shapes%s to %s", f"{len(paths):,}", upright, out)
