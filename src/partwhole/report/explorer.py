"""What the page's script needs of each figure that can be explored, as JSON."""

import base64
import hashlib
from functools import singledispatch
from importlib.resources import files
from typing import Any

from torch import Tensor

from partwhole.figures import Clouds, Dials, Scatter, Tree, Trees
from partwhole.report import drawing


def script() -> dict[str, str]:
    """The script, and the hash by which the page's policy lets it alone run."""
    text = files(__package__).joinpath("explorer.js").read_text(encoding="utf-8")
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def _rounded(values: Tensor, digits: int = 3) -> Any:
    return values.double().nan_to_num().round(decimals=digits).tolist()


@singledispatch
def data_of(figure: object) -> Any:
    raise TypeError(f"{type(figure).__name__} cannot be explored.")


@data_of.register
def _trees(figure: Trees) -> Any:
    return [_tree(tree) for tree in figure.trees]


def _tree(tree: Tree) -> dict[str, Any]:
    wholes = [
        {"name": name, "presence": round(presence, 3), "colour": drawing.colour(at)}
        for at, (name, presence) in enumerate(tree.wholes.items())
    ]
    support = _rounded(tree.support.mT / tree.support.max().clamp_min(1e-30))
    found = {"name": tree.name, "wholes": wholes, "support": support}
    if not isinstance(tree.shown, Tensor):
        return found | {"pieces": list(tree.shown)}
    assert tree.outlines is not None
    _, height, width = tree.shown.shape
    return found | {
        "image": drawing.png(tree.shown),
        "aspect": height / width,
        "outlines": _rounded(tree.outlines),
    }


@data_of.register
def _dials(figure: Dials) -> Any:
    return {
        "names": list(figure.names),
        "inputs": [drawing.png(image) for image in figure.inputs],
        "dials": figure.redrawn.shape[1],
        "amounts": [f"{amount:+.2f}" for amount in figure.amounts],
        "sprites": drawing.sprites(figure.redrawn.flatten(0, 2)),
    }


@data_of.register
def _map(figure: Scatter) -> Any:
    sprites = None if figure.images is None else drawing.sprites(figure.images)
    return {"items": list(figure.items), "sprites": sprites}


@data_of.register
def _clouds(figure: Clouds) -> Any:
    return [
        {
            "name": name,
            "points": _rounded(points),
            "groups": groups.tolist(),
            "colours": {group: drawing.colour(group) for group in groups.unique().tolist()},
        }
        for name, points, groups in figure.clouds
    ]
