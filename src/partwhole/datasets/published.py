"""Readers for the files that standard data sets are published as."""

import hashlib
import json
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from partwhole.data import Array, Item, Kind
from partwhole.data.collection import Account, Collection, Known
from partwhole.data.layouts.arrays import array_items
from partwhole.data.layouts.place import Place
from partwhole.data.readers.compression import read_whole
from partwhole.data.split_names import SPLIT_NAMES
from partwhole.errors import DataError

FASHION_TEST_LABELS_MD5 = "raw-md5:15d484375f8d13e6eb1aabb0c3f46965"
FASHION = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")  # noqa: SIM905
CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
NORB = ["animal", "human", "airplane", "truck", "car"]
NORB_STEMS = {
    "train": "smallnorb-5x46789x9x18x6x2x96x96-training",
    "test": "smallnorb-5x01235x9x18x6x2x96x96-testing",
}


def raw_md5(path: Path) -> str:
    return f"raw-md5:{hashlib.md5(read_whole(path), usedforsecurity=False).hexdigest()}"


def _find(folder: Path, name: str) -> Path:
    """A published file, gzipped or not, with `-` or `.` before "idx"."""
    for spelling in (name, name.replace("-idx", ".idx")):
        for path in (folder / spelling, folder / f"{spelling}.gz"):
            if path.is_file():
                return path
    raise DataError(f"{folder} lacks {name}. Put the published file there, gzipped or not.")


def _parse(path: Path, parser: Callable[[Path], Array]) -> Array:
    try:
        return parser(path)
    except DataError:
        raise
    except (OSError, EOFError, LookupError, ValueError, struct.error) as error:
        raise DataError(f"{path} is damaged or cut off ({error}). Download it again.") from error


def _idx(path: Path) -> Array:
    content = read_whole(path)
    magic, rank = struct.unpack_from(">3sB", content)
    if magic != b"\0\0\x08":
        raise ValueError("not an IDX file of bytes")
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def _norb(path: Path) -> Array:
    content = read_whole(path)
    magic, rank = struct.unpack_from("<2i", content)
    dtype = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4"}[magic]
    shape = struct.unpack_from(f"<{rank}i", content, 8)
    return np.frombuffer(content, dtype, offset=8 + 4 * max(3, rank)).reshape(shape)


def _matlab(path: Path, *route: str) -> Array:
    from scipy.io.matlab import MatReadError, loadmat

    def parser(path: Path) -> Array:
        try:
            value = loadmat(path, variable_names=route[:1])[route[0]]
        except MatReadError as error:
            raise ValueError(error) from error
        return np.asarray(value[route[1]][0, 0] if route[1:] else value)

    return _parse(path, parser)


def read_idx(folder: Path) -> list[Item]:
    """MNIST and Fashion-MNIST. Their files have the same names, so the labels tell them apart."""
    arrays = {}
    for split, stem in ("train", "train"), ("test", "t10k"):
        arrays[f"x_{split}"] = _parse(_find(folder, f"{stem}-images-idx3-ubyte"), _idx)
        arrays[f"y_{split}"] = _parse(_find(folder, f"{stem}-labels-idx1-ubyte"), _idx)
    is_fashion = raw_md5(_find(folder, "t10k-labels-idx1-ubyte")) == FASHION_TEST_LABELS_MD5
    return array_items(arrays, str(folder), FASHION if is_fashion else None)


def read_cifar10(folder: Path) -> list[Item]:
    """Records of one label byte, then the red, green and blue planes."""
    arrays = {}
    batches = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
    for split, names in batches.items():
        records = np.concatenate(
            [
                _parse(
                    _find(folder, n), lambda p: np.frombuffer(read_whole(p), "u1").reshape(-1, 3073)
                )
                for n in names
            ]
        )
        arrays[f"x_{split}"] = records[:, 1:].reshape(-1, 3, 32, 32)
        arrays[f"y_{split}"] = records[:, 0]
    return array_items(arrays, str(folder), CIFAR)


def read_svhn(folder: Path) -> list[Item]:
    """MATLAB arrays with the items last, and 10 for the digit 0."""
    arrays = {}
    for split in "train", "test":
        path = _find(folder, f"{split}_32x32.mat")
        arrays[f"x_{split}"] = np.ascontiguousarray(np.moveaxis(_matlab(path, "X"), -1, 0))
        arrays[f"y_{split}"] = _matlab(path, "y").ravel() % 10
    return array_items(arrays, str(folder))


def read_smallnorb(folder: Path) -> list[Item]:
    """Stereo pairs, as two channels."""
    arrays = {}
    for split, stem in NORB_STEMS.items():
        arrays[f"x_{split}"] = _parse(_find(folder, f"{stem}-dat.mat"), _norb)
        arrays[f"y_{split}"] = _parse(_find(folder, f"{stem}-cat.mat"), _norb)
    return array_items(arrays, str(folder), NORB)


def read_affnist(folder: Path) -> list[Item]:
    """A column of 40 x 40 pixels for each item. Only test.mat has to be there."""
    arrays: dict[str, Array] = {}
    for split in "training", "validation", "test":
        if (path := folder / f"{split}.mat").exists():
            columns = _matlab(path, "affNISTdata", "image")
            if len(columns) != 1600:
                raise DataError(f"{path} has {len(columns)} pixels an image. Expected 40 x 40.")
            arrays[f"x_{split}"] = np.ascontiguousarray(columns.T).reshape(-1, 40, 40)
            arrays[f"y_{split}"] = _matlab(path, "affNISTdata", "label_int").ravel()
    return array_items(arrays, str(folder))


def read_shapenet_part(folder: Path) -> list[Item]:
    """SYNSET/ID.txt has rows of x, y, z, a normal and a part. Three lists give the split.

    The original has SYNSET/points/ID.pts instead, with its parts in SYNSET/points_label/ID.seg.
    """
    try:
        lines = (folder / "synsetoffset2category.txt").read_text(encoding="utf-8-sig").splitlines()
        names = {synset: name for name, synset in (line.split() for line in lines if line.strip())}
        originals = {synset for synset in names if (folder / synset / "points").is_dir()}
        items = []
        for split, entry in _shapenet_entries(folder, names):
            synset, shape = entry.split("/")[-2:]
            own = f"points/{shape}.pts" if synset in originals else f"{shape}.txt"
            path = folder / synset / own
            parts = _parts_of(path) if synset in originals else None
            items.append(Item(str(path), path, names[synset], SPLIT_NAMES[split], None, parts))
    except (OSError, ValueError, KeyError) as error:
        raise DataError(f"{folder} is not whole as ShapeNet-Part is published: {error}.") from error
    return items


def _parts_of(points: Path) -> Array | None:
    for folder in "points_label", "expert_verified/points_label":
        if (path := points.parents[1] / folder / f"{points.stem}.seg").is_file():
            return np.array(read_whole(path).split(), np.int16)
    return None


def _shapenet_entries(folder: Path, synsets: Iterable[str]) -> list[tuple[str, str]]:
    """The first release has no lists."""
    if not (lists := folder / "train_test_split").is_dir():
        files = (
            f for s in synsets for f in (folder / s).rglob("*") if f.suffix in (".pts", ".txt")
        )
        return sorted(("train", f"{f.relative_to(folder).parts[0]}/{f.stem}") for f in files)
    return [
        (split, entry)
        for split in ("train", "val", "test")
        for entry in sorted(json.loads((lists / f"shuffled_{split}_file_list.json").read_bytes()))
    ]


# The file that gives each layout away.
MARKERS = {
    "train-images?idx3-ubyte*": read_idx,
    "cifar-10-batches-bin/data_batch_1.bin": read_cifar10,
    "data_batch_1.bin": read_cifar10,
    "train_32x32.mat": read_svhn,
    "smallnorb-*-dat.mat*": read_smallnorb,
    "test.mat": read_affnist,
    "synsetoffset2category.txt": read_shapenet_part,
}


def published_items(folder: Path) -> list[Item] | None:
    """The items of a folder in a standard set's layout, or None if it is in none."""
    for pattern, read in MARKERS.items():
        if marker := next(folder.glob(pattern), None):
            return read(marker.parent)
    return None


def read_published(place: Place, kind: type[Kind], known: Known | None) -> Collection | None:
    for folder in dict.fromkeys([place.path, place.inner] if place.path.is_dir() else ()):
        if (items := published_items(folder)) is not None:
            return Collection(place.given, items, account=Account("a standard set's own files"))
    return None
