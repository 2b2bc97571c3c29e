"""Finding the masks that show where a picture's faults are."""

from functools import lru_cache
from pathlib import Path

from partwhole.data.kinds.images.masks import FOLDER, IN_A_NAME
from partwhole.data.readers.images import PICTURES


class GroundTruth:
    """Masks as MVTec lays them out: in ground_truth/FAULT, beside test or beside FAULT.

    A picture NAME has NAME_mask.png or NAME.png there, or a folder NAME with a mask for each fault.
    NAME_mask.png may also lie beside the picture.
    """

    def __init__(self) -> None:
        self._entries = lru_cache(None)(_entries)

    def masks_of(self, picture: Path) -> list[Path]:
        picture = picture.absolute()
        folders = [
            place / picture.parent.name
            for above in picture.parents[1:3]
            for places in self._entries(above).values()
            for place in places
            if FOLDER.fullmatch(place.name)
        ]
        name, found = _bare(picture), list[Path]()
        for entry in (e for folder in folders for e in self._entries(folder).get(name, ())):
            found += sorted(entry.iterdir()) if entry.is_dir() else [entry]
        found += [
            e for e in self._entries(picture.parent).get(name, ()) if "mask" in e.stem.lower()
        ]
        return [path for path in found if path.suffix.lower() in PICTURES and path != picture]


def _bare(path: Path) -> str:
    return IN_A_NAME.sub("", path.stem).casefold()


def _entries(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for entry in sorted(folder.glob("[!.]*")):
        found.setdefault(_bare(entry), []).append(entry)
    return found
