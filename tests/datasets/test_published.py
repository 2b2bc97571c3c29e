"""The standard sets' formats, on small files written to each, and downloads from a local server."""

import gzip
import hashlib
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.io import savemat

from partwhole import DataError
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import named, open_data
from partwhole.datasets.published import NORB_STEMS


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def write_mnist(folder):
    x = noise(2, 28, 28)
    for stem in "train", "t10k":
        images = struct.pack(">4i", 2051, 2, 28, 28) + x.tobytes()
        (folder / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{stem}-labels.idx1-ubyte").write_bytes(struct.pack(">2i2B", 2049, 2, 3, 7))
    return x[1][None], "7"


def write_cifar10(folder):
    x = noise(3, 32, 32)
    (batches := folder / "cifar-10-batches-bin").mkdir()
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        (batches / f"{name}.bin").write_bytes(b"\x06" + x.tobytes())
    return x, "frog"


def write_svhn(folder):
    x = noise(32, 32, 3, 2)
    for part in "train", "test":
        savemat(folder / f"{part}_32x32.mat", {"X": x, "y": np.uint8([[4], [10]])})
    return x[..., 1].transpose(2, 0, 1), "0"


def write_smallnorb(folder):
    x = noise(2, 2, 96, 96)
    for stem in NORB_STEMS.values():
        pairs = struct.pack("<6i", 0x1E3D4C55, 4, *x.shape) + x.tobytes()
        (folder / f"{stem}-dat.mat.gz").write_bytes(gzip.compress(pairs))
        (folder / f"{stem}-cat.mat").write_bytes(struct.pack("<7i", 0x1E3D4C54, 1, 2, 1, 1, 0, 3))
    return x[1], "truck"


def write_affnist(folder):
    x = noise(2, 40, 40)
    record = {"image": x.reshape(2, 1600).T, "label_int": np.uint8([[1, 8]])}
    savemat(folder / "test.mat", {"affNISTdata": record})
    return x[1][None], "8"


WRITERS = {
    "mnist": write_mnist,
    "fashion-mnist": write_mnist,
    "cifar10": write_cifar10,
    "svhn": write_svhn,
    "smallnorb": write_smallnorb,
    "affnist": write_affnist,
}


@pytest.mark.parametrize("name", WRITERS)
def test_by_name_and_by_folder(name):
    (folder := named.data_home() / name).mkdir(parents=True)
    pixels, label = WRITERS[name](folder)
    for data in name, folder:
        collection = open_data(data, ImageKind)
        assert collection.items[-1][2:4] == (label, "test")
        assert np.array_equal(ImageKind(*pixels.shape).load(collection)[-1], pixels)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_off_file_is_named(name, tmp_path):
    (folder := tmp_path / "set").mkdir()
    WRITERS[name](folder)
    path = max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=f"{path.name} is damaged"):
        open_data(folder, ImageKind)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (root := tmp_path / "site").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def archive(site, tmp_path):
    write_cifar10(tmp_path)
    with tarfile.open(path := site[0] / "c.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "cifar-10-batches-bin", "cifar-10-batches-bin")
    return path


@pytest.mark.parametrize("method", ["sha256", "raw-md5"])
def test_a_download_is_checked_unpacked_and_kept(site, archive, monkeypatch, method):
    content = archive.read_bytes()
    digest = (
        hashlib.sha256(content) if method == "sha256" else hashlib.md5(gzip.decompress(content))
    )
    download = named.Download(site[1], {archive.name: f"{method}:{digest.hexdigest()}"})
    monkeypatch.setitem(named.DOWNLOADS, "cifar10", download)
    assert len(open_data("cifar10", ImageKind)) == 6
    archive.unlink()
    assert len(open_data("cifar10", ImageKind)) == 6


@pytest.mark.parametrize(
    ("file", "checksum", "message"),
    [
        ("c.tar.gz", "md5:00", "does not match"),
        ("c.tar.gz", "raw-md5:00", "checksum"),
        ("gone.gz", "md5:00", "404"),
    ],
)
def test_a_failed_download_leaves_nothing(site, archive, monkeypatch, file, checksum, message):
    monkeypatch.setitem(named.DOWNLOADS, "cifar10", named.Download(site[1], {file: checksum}))
    with pytest.raises(DataError, match=f"(?s){message}.*yourself"):
        open_data("cifar10", ImageKind)
    assert not list((named.data_home() / "cifar10").iterdir())
