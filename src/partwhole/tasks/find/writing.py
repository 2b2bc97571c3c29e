"""Writing what was found: as a table, on pictures, or as labels for a detector."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from partwhole.errors import log
from partwhole.figures.outlines import outlined
from partwhole.files import replacing, write_csv, write_file
from partwhole.tasks.base import Prediction
from partwhole.tasks.drawn import file_names, require_place, write_picture
from partwhole.tasks.find.searching import Search

FIELDS = "label", "x", "y", "angle", "scale", "score", "mirrored", "cut"


def require_writable(out: Path, form: str | None) -> None:
    require_place(out, {None: ".csv", "coco": ".json"}.get(form), f" for {form}" if form else "")


@dataclass(frozen=True)
class Findings:
    seen: Search
    results: Sequence[Prediction]

    def write(self, out: Path, form: str | None) -> None:
        if form is None and out.suffix.lower() == ".csv":
            self._table(out)
        elif form == "coco" and out.suffix.lower() == ".json":
            write_file(out, json.dumps(self.coco()))
        elif form is None:
            self._pictures(out)
        else:
            self._copies(out / "images")
            if form == "coco":
                write_file(out / "annotations.json", json.dumps(self.coco(self._names)))
            else:
                self._yolo(out)
        count = sum(len(result["objects"]) for result in self.results)
        log.info("Wrote %s objects in %s images to %s", f"{count:,}", f"{len(self.results):,}", out)

    def coco(self, names: Sequence[str] | None = None) -> dict[str, Any]:
        """Ids count from 1. `bbox` is the upright box about the corners, within the image."""
        classes, images, annotations = [*self.results[0]["counts"]], [], list[Any]()
        for at, (result, (width, height)) in enumerate(
            zip(self.results, self.seen.sizes, strict=True)
        ):
            name = names[at] if names else str(result["id"])
            images.append({"id": at + 1, "file_name": name, "width": width, "height": height})
            for found in result["objects"]:
                corners = np.array(found["corners"])
                low, high = (
                    ends.clip(0, (width, height)) for ends in (corners.min(0), corners.max(0))
                )
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": at + 1,
                        "category_id": classes.index(found["label"]) + 1,
                        "segmentation": [corners.ravel().tolist()],
                        "bbox": np.append(low, high - low).round(3).tolist(),
                        "area": round(abs(float(np.linalg.det(corners[[1, 3]] - corners[0]))), 3),
                        "iscrowd": 0,
                        "score": found["score"],
                    }
                )
        categories = [{"id": at, "name": name} for at, name in enumerate(classes, 1)]
        return {"info": {}, "images": images, "annotations": annotations, "categories": categories}

    @cached_property
    def _names(self) -> list[str]:
        return file_names(self.seen.source.items)

    def _table(self, path: Path) -> None:
        """A scene with no objects has a row with its path alone."""

        def rows() -> Iterator[list[Any]]:
            for result in self.results:
                for found in result["objects"] or [dict.fromkeys(FIELDS, "")]:
                    yield [result["id"], *(found[name] for name in FIELDS)]

        write_csv(path, [["path", *FIELDS], *rows()], digits=8)

    def _image(self, at: int) -> Image.Image:
        return Image.fromarray(self.seen.picture(at, 3, 1).pixels[0].numpy())

    def _pictures(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._table(folder / "objects.csv")
        for at, (name, result) in enumerate(zip(self._names, self.results, strict=True)):
            drawn = outlined(self._image(at), result["objects"], [*result["counts"]])
            write_picture(folder / name, drawn)

    def _copies(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for at, (item, name) in enumerate(zip(self.seen.source.items, self._names, strict=True)):
            with replacing(folder / name) as draft:
                if isinstance(item.content, Path):
                    shutil.copyfile(item.content, draft)
                else:
                    self._image(at).save(draft, "PNG")

    def _yolo(self, folder: Path) -> None:
        """Corners are shares of the image's sides, and stop at its border as YOLO requires."""
        classes = [*self.results[0]["counts"]]
        (folder / "labels").mkdir()
        for name, result, size in zip(self._names, self.results, self.seen.sizes, strict=True):
            lines = (
                [
                    classes.index(found["label"]),
                    *(np.array(found["corners"]) / size).clip(0, 1).flat,
                ]
                for found in result["objects"]
            )
            text = "".join(f"{at} {' '.join(f'{v:.6f}' for v in box)}\n" for at, *box in lines)
            write_file(folder / "labels" / f"{Path(name).stem}.txt", text)
        names = "".join(
            f"  {at}: {json.dumps(name, ensure_ascii=False)}\n" for at, name in enumerate(classes)
        )
        write_file(folder / "data.yaml", f"train: images\nval: images\nnames:\n{names}")
