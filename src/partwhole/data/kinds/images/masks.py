"""Finding the masks that are shipped beside pictures, and that are not pictures themselves."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from partwhole.data.readers.images import read_pixels
from partwhole.errors import leave_out

MASK = r"(?:mask|gt|ground[-_ ]?truth|seg|segmentation)s?"
WORD = rf"(?:{MASK}|(?:label|annotation|img|image|photo|sat|rgb|raw)s?)"
IN_A_NAME = re.compile(rf"^{WORD}[-_. ]?|[-_. ]?{WORD}([-_ ]\d)?$|\.[a-z]{{3,4}}$", re.IGNORECASE)
LAST_WORD = re.compile(r"[-_. ][^\W\d_]+$")
FOLDER = re.compile(rf"(.*[-_ ])?{MASK}|labels?|annotations?", re.IGNORECASE)
PAIRS_LOOKED_AT, MOST_LEVELS = 12, 16


def without_masks(files: list[Path], root: Path) -> list[Path]:
    """A mask is named as a picture is, but for its suffix, its folder or a word such as "mask".

    Of the files that are named in one such way, a few are looked at, and decide for all.
    """
    masks = {
        mask
        for pairs in _namesakes(files, root).values()
        if _are_masks(pairs[:: max(len(pairs) // PAIRS_LOOKED_AT, 1)])
        for mask, _ in pairs
    }
    why = "masks of other pictures. A run with --data.keep-masks reads them too."
    leave_out(sorted(map(str, masks)), why)
    return [path for path in files if path not in masks] if masks else files


def _namesakes(files: list[Path], root: Path) -> dict[object, list[tuple[Path, Path]]]:
    """What may be a mask, with its picture, by the way in which their names differ."""
    folders = defaultdict[str, list[Path]](list)
    for path in files:
        folders[os.path.dirname(path)].append(path)  # noqa: PTH120
    pairs = defaultdict[object, list[tuple[Path, Path]]](list)
    anywhere = dict[str, Path]()
    are_of_masks = {f: any(map(FOLDER.fullmatch, Path(f).relative_to(root).parts)) for f in folders}
    for folder in sorted(folders, key=are_of_masks.__getitem__):
        stems = [IN_A_NAME.sub("", path.stem) for path in folders[folder]]
        beside = defaultdict[str, list[Path]](list)
        for path, stem in zip(folders[folder], stems, strict=True):
            beside[stem].append(path)
        for path, stem in zip(folders[folder], stems, strict=True):
            namesakes = beside[stem][:3] + beside.get(LAST_WORD.sub("", stem), [])[:1]
            if are_of_masks[folder] and stem in anywhere:
                pairs[folder].append((path, anywhere[stem]))
            elif picture := next((other for other in namesakes if other is not path), None):
                form = path.name.replace(LAST_WORD.sub("", stem), "", 1)
                pairs[re.sub(r"\d", "", form)].append((path, picture))
            if not are_of_masks[folder]:
                anywhere[stem] = path
    return pairs


def _are_masks(pairs: list[tuple[Path, Path]]) -> bool:
    found = sum(_is_flat(mask) and not _is_flat(picture) for mask, picture in pairs)
    return found >= 0.75 * len(pairs)


def _is_flat(path: Path) -> bool:
    """Whether it has a few levels, or but for soft edges, only black and white."""
    try:
        pixels = read_pixels(path)
    except (OSError, ValueError):
        return False
    values = pixels[:: len(pixels) // 128 + 1, :: pixels.shape[1] // 128 + 1].sum(2, float)
    if len(np.unique(values)) <= min(MOST_LEVELS, values.size / 16):
        return True
    shares = (values - values.min()) / max(np.ptp(values), 1e-30)
    return bool((abs(shares - 0.5) > 0.4).mean() > 0.97)
