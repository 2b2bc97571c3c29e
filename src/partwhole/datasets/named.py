"""The data sets that have a name: where they are kept, and how they are fetched."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from partwhole.data import Collection, Item
from partwhole.data.cache import data_home
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.layouts.array_files import read_array_files
from partwhole.data.layouts.folders import read_folder
from partwhole.data.layouts.place import Place
from partwhole.datasets.constellations import read_constellations
from partwhole.datasets.digits import mnist_affine, multimnist
from partwhole.datasets.published import (
    FASHION_TEST_LABELS_MD5,
    NORB_STEMS,
    published_items,
    raw_md5,
)
from partwhole.datasets.rendering import read_solids
from partwhole.datasets.solid_parts import read_solid_parts
from partwhole.errors import DataError, log
from partwhole.settings import DataSettings


class Download(NamedTuple):
    site: str
    checksums: dict[str, str]
    """By file name. "raw-md5" is of the unzipped content, because copies get recompressed."""


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "raw-md5:6bbc9ace898e44ae57da46a324031adb",
            "train-labels-idx1-ubyte.gz": "raw-md5:a25bea736e30d166cdddb491f175f624",
            "t10k-images-idx3-ubyte.gz": "raw-md5:2646ac647ad5339dbf082846283269ea",
            "t10k-labels-idx1-ubyte.gz": "raw-md5:27ae3e4e09519cfbb04c329615203637",
        },
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "raw-md5:f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "train-labels-idx1-ubyte.gz": "raw-md5:9018921c3c673c538a1fc5bad174d6f9",
            "t10k-images-idx3-ubyte.gz": "raw-md5:8181f5470baa50b63fa0f6fddb340f0a",
            "t10k-labels-idx1-ubyte.gz": FASHION_TEST_LABELS_MD5,
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
    "svhn": Download(
        "http://ufldl.stanford.edu/housenumbers/",
        {
            "train_32x32.mat": "md5:e26dedcc434d2e4c54c9b2d4a06d8373",
            "test_32x32.mat": "md5:eb5a983be6a315427106f1b164d9cef3",
        },
    ),
    "smallnorb": Download(
        "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/",
        {
            f"{NORB_STEMS['train']}-dat.mat.gz": "md5:66054832f9accfe74a0f4c36a75bc0a2",
            f"{NORB_STEMS['train']}-cat.mat.gz": "md5:23c8b86101fbf0904a000b43d3ed2fd9",
            f"{NORB_STEMS['test']}-dat.mat.gz": "md5:e4ad715691ed5a3a5f138751a4ceb071",
            f"{NORB_STEMS['test']}-cat.mat.gz": "md5:5aa791cd7e6016cf957ce9bdb93b8603",
        },
    ),
}


MODELNET = {
    "modelnet10": Download(
        "https://3dvision.princeton.edu/projects/2014/3DShapeNets/",
        {
            "ModelNet10.zip": (
                "sha256:9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51"
            )
        },
    ),
    "modelnet40": Download(
        "https://modelnet.cs.princeton.edu/",
        {
            "ModelNet40.zip": (
                "sha256:42dc3e656932e387f554e25a4eb2cc0e1a1bd3ab54606e2a9eae444c60e536ac"
            )
        },
    ),
}


def _read_modelnet(name: str) -> list[Item]:
    (archive,) = MODELNET[name].checksums
    if not (meshes := data_home() / name / Path(archive).stem).is_dir():
        _download(MODELNET[name], meshes.parent)
    return _items(read_folder(Place(str(meshes), DataSettings()), ShapeKind, None))


def _read_mini() -> list[Item]:
    path = Path(__file__).parent / "bundled" / "mnist-mini.npz"
    return _items(read_array_files(Place(str(path), DataSettings()), ImageKind, None))


def _items(found: Collection | None) -> list[Item]:
    assert found is not None
    return [*found.items]


def _read_or_download(name: str) -> list[Item]:
    folder = data_home() / name
    if (items := published_items(folder)) is None:
        _download(DOWNLOADS[name], folder)
        items = published_items(folder)
    assert items is not None
    return items


def _download(download: Download, folder: Path) -> None:
    """Nothing appears in `folder` until every file has arrived and passed its check."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    (folder := folder.absolute()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download", dir=folder) as scratch:
        for name, checksum in download.checksums.items():
            url, is_raw = download.site + name, checksum.startswith("raw-md5:")
            if not (is_here := (folder / name).exists()):
                log.info("Downloading %s", url)
            unpack = {"tar.gz": pooch.Untar, "zip": pooch.Unzip}.get(name.partition(".")[2])
            home, known = folder if is_here else Path(scratch), None if is_raw else checksum
            try:
                pooch.retrieve(url, known, name, home, unpack and unpack(extract_dir=scratch))
                if is_raw and (found := raw_md5(home / name)) != checksum:
                    raise ValueError(f"its checksum is {found}, not the published {checksum}")
            except (OSError, EOFError, ValueError) as error:
                raise DataError(
                    f"Cannot get {url} ({error}).\n"
                    f"Download {', '.join(download.checksums)} yourself, and put them in {folder}."
                ) from error
        for path in Path(scratch).iterdir():
            path.replace(folder / path.name)


def _read_affnist() -> list[Item]:
    if (items := published_items(folder := data_home() / "affnist")) is None:
        raise DataError(
            "affNIST has no published checksum, so it is not downloaded for you. Unzip\n"
            "https://www.cs.toronto.edu/~tijmen/affNIST/32x/transformed/test.mat.zip\n"
            f"into {folder}."
        )
    return items


NAMED: dict[str, Callable[[], list[Item]]] = {
    "mnist-mini": _read_mini,
    **{name: partial(_read_or_download, name) for name in DOWNLOADS},
    "multimnist": lambda: multimnist(NAMED["mnist"]()),
    "mnist-affine": lambda: mnist_affine(NAMED["mnist"]()),
    "affnist": _read_affnist,
    "constellations": read_constellations,
    **{name: partial(_read_modelnet, name) for name in MODELNET},
    "solids": read_solids,
    "solid-parts": read_solid_parts,
}
