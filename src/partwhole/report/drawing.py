"""Pictures as data URIs, so that the page needs no other file."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from partwhole.data.drawing import as_picture, palette
from partwhole.evaluation.summary import is_share
from partwhole.figures import Chart, Counts, Spreads

INK, ACCENT = "#7b8494", "#2f7fd1"
LARGEST_SIDE, LARGEST_PNG = 128, 600_000


def _uri(content: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def sprites(images: Float[Tensor, "items channels height width"]) -> dict[str, Any]:
    """Many images in one, row by row. Past `LARGEST_PNG` it is a JPEG, to keep the page small."""
    count, channels, height, width = images.shape
    columns = math.ceil(math.sqrt(count))
    filled = torch.cat([images, images.new_zeros(-count % columns, channels, height, width)])
    grid = torch.unflatten(filled, 0, (-1, columns)).permute(2, 0, 3, 1, 4)
    picture, kind = as_picture(grid.reshape(channels, -1, columns * width)), "png"
    picture.save(content := io.BytesIO(), kind)
    if content.tell() > LARGEST_PNG:
        picture.save(content := io.BytesIO(), kind := "jpeg", quality=85)
    return {"uri": _uri(content, kind), "columns": columns, "width": width, "height": height}


def png(image: Float[Tensor, "channels height width"]) -> str:
    picture = as_picture(image)
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    picture.save(content := io.BytesIO(), "png")
    return _uri(content, "png")


def jpeg(image: Float[Tensor, "channels height width"]) -> str:
    as_picture(image).save(content := io.BytesIO(), "jpeg", quality=88)
    return _uri(content, "jpeg")


def zoom(image: Float[Tensor, "channels height width"], side: int) -> int:
    """The width to show an image at, so that its area is about that of a square of `side`."""
    _, height, width = image.shape
    return round(side * min(3.0, float((width / height) ** 0.5)))


def colour(group: int) -> str:
    return "#" + bytes((255 * palette(torch.tensor(group))).round().byte().tolist()).hex()


def flattened(points: Float[Tensor, "items dim"]) -> Float[Tensor, "items 2"]:
    """t-SNE, or the first two axes where there is too little for it."""
    from sklearn.manifold import TSNE

    if len(points.unique(dim=0)) < 4 or points.shape[1] <= 2:
        return torch.nn.functional.pad(points, (0, 1))[:, :2]
    mapping = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=400, random_state=0)
    return torch.from_numpy(mapping.fit_transform(points.numpy()))


def dots(points: Float[Tensor, "items 2"], groups: Tensor) -> list[tuple[float, float, int, str]]:
    """Each point's x, y, group and colour, fitted into a square of 100 without stretching."""
    low, high = points.aminmax(dim=0)
    fitted = 50 + 96 * (points - (low + high) / 2) / (high - low).max().clamp_min(1e-12)
    colours = {group: colour(group) for group in groups.unique().tolist()}
    rows = zip(fitted.tolist(), groups.tolist(), strict=True)
    return [(round(x, 1), round(y, 1), group, colours[group]) for (x, y), group in rows]


def largest_counts(table: Counts, most: int = 30) -> list[tuple[str, str, int]]:
    """The largest cells that join different names, for a table too large to show whole."""
    cells = (
        (table.rows[row], table.columns[column], int(table.counts[row, column]))
        for row, column in torch.nonzero(table.counts).tolist()
    )
    return sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda c: -c[2])[:most]


def curves(history: Sequence[Mapping[str, float]], most: int | None = None) -> dict[str, str]:
    """A chart against the step for each logged value: the loss and validation first."""
    names = dict.fromkeys(name for line in history for name in line)
    ordered = sorted(names, key=lambda n: (n != "loss", not n.startswith("validation_")))
    return {
        name.replace("_", " "): _curve(name, [line for line in history if name in line])
        for name in [name for name in ordered if name not in ("step", "seconds")][:most]
    }


def _curve(name: str, lines: Sequence[Mapping[str, float]]) -> str:
    axes = _axes(3.4, 2.1)
    values = [line[name] for line in lines]
    marker = "o" if len(lines) < 25 else None
    axes.plot([line["step"] for line in lines], values, color=ACCENT, marker=marker, markersize=3)
    if is_share(name):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif name != "lr" and max(values) > 20 * min(values) > 0:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel("step", color=INK, fontsize=8)
    return _svg(axes)


def chart(figure: Chart) -> str:
    """Its words are the model's, never the user's. The page has the legend, which may be theirs."""
    axes = _axes(4.4, 3.2)
    style: dict[str, Any] = {"linestyle": "", "alpha": 0.4} if figure.dots else {}
    for index, (x, y) in enumerate(figure.series.values()):
        marker = "o" if figure.dots or len(x) < 25 else None
        axes.plot(x, y, color=colour(index), marker=marker, markersize=3, **style)
    if figure.dots:
        axes.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    if is_share(figure.y_label):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(figure.x_label, color=INK, fontsize=8)
    axes.set_ylabel(figure.y_label, color=INK, fontsize=8)
    return _svg(axes)


def spreads(figure: Spreads) -> str:
    axes = _axes(7, height := 0.5 + 0.6 * len(figure.scores))
    for row, scores in enumerate(figure.scores.values()):
        heights = row + 0.6 * (torch.arange(len(scores)) * 0.618034 % 1 - 0.5)
        axes.plot(scores, heights, "o", color=colour(row), markersize=3.5, alpha=0.6)
    axes.axvline(figure.threshold, color=INK, linewidth=1.2)
    axes.set_yticks(range(len(figure.scores)), [*figure.scores])
    axes.set_ylim(len(figure.scores) - 0.5, -0.5)
    axes.set_xlabel("score", color=INK, fontsize=8)
    axes.set_position((0.16, 0.45 / height, 0.82, 1 - 0.5 / height))
    return _svg(axes)


def _axes(width: float, height: float) -> Axes:
    axes = Figure(figsize=(width, height)).add_axes((0.2, 0.2, 0.76, 0.75))
    axes.tick_params(which="both", colors=INK, labelsize=8, length=0)
    axes.grid(color=INK, alpha=0.25, linewidth=0.5)
    axes.spines[:].set_visible(False)
    return axes


def _svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(content := io.BytesIO(), format="svg", transparent=True)
    return _uri(content, "svg+xml")
