import numpy as np
import pytest
import torch
from samples import shapes, write_folder
from torch.utils.data import Subset, TensorDataset

from partwhole import DataError
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import open_data
from partwhole.settings import DataSettings

IMAGES, LABELS = shapes(6)


def labels(data, **options):
    return [item.label for item in open_data(data, ImageKind, DataSettings(**options)).items]


def test_parts_in_any_letter_case(tmp_path):
    for name in "Train", "VALID", "test":
        write_folder(tmp_path / "d" / name, IMAGES, LABELS)
    collection = open_data("d", ImageKind)
    assert [len(collection.indices(part)) for part in ("train", "validation", "test")] == [6, 6, 6]
    assert collection.classes == ["bar", "box", "post"]


def test_train_can_be_a_class(tmp_path):
    assert labels(write_folder(tmp_path / "d", IMAGES[:2], ["car", "train"])) == ["car", "train"]


def test_clutter_is_ignored_and_other_files_are_reported(tmp_path, caplog):
    root = write_folder(tmp_path / "d", IMAGES, LABELS)
    write_folder(root / ".ipynb_checkpoints", IMAGES, LABELS)
    for name in "bar/._0.png", "bar/Thumbs.db", ".DS_Store", "box/photo.heic":
        (root / name).touch()
    assert len(labels(root)) == 6
    assert "photo.heic" in caplog.text and "Thumbs" not in caplog.text


def test_deeper_folders_need_a_depth(tmp_path):
    root = write_folder(tmp_path / "d", IMAGES[:3], ["greek/alpha", "greek/beta", "latin/a"])
    with pytest.raises(DataError, match=r"(?s)'greek' .*depth 1.*'greek/alpha' \(one of 3"):
        labels(root)
    assert labels(root, class_depth=2) == ["greek/alpha", "greek/beta", "latin/a"]
    assert open_data(root, ImageKind, DataSettings(class_depth=1)).items[1][2:5] == (
        "greek",
        "train",
        "beta",
    )


def test_a_folder_that_links_to_itself_is_refused(tmp_path):
    root = write_folder(tmp_path / "d", IMAGES, LABELS)
    (root / "bar" / "loop").symlink_to(root)
    with pytest.raises(DataError, match="links to a folder that contains it"):
        labels(root)


@pytest.mark.parametrize(
    "y",
    [[2, 10], [2.0, 10.0], [[2], [10]], np.eye(11)[[2, 10]], ["2", "10"], [b"2", b"10"]],
)
def test_labels_as_people_store_them(y):
    np.savez("d.npz", X=IMAGES[:2], y=y)
    assert labels("d.npz") == open_data("d.npz", ImageKind).classes == ["2", "10"]


def test_a_dataset_lends_its_class_names():
    dataset = TensorDataset(torch.rand(3, 1, 4, 4), torch.tensor([1, 0, 1]))
    dataset.classes = ["cat", "dog"]
    assert labels(Subset(dataset, [1, 2])) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": IMAGES}, "holds the arrays a, b"),
        ({"x": IMAGES, "x_train": IMAGES}, "Expected either"),
        ({"x": IMAGES, "y": [1, 2]}, "6 items in x, but 2 labels"),
        ({"x": IMAGES, "y": np.full(6, 0.5)}, "row 0 is 0.5"),
        ({"x": IMAGES, "y": np.full((6, 3), 2)}, "one label for each item"),
        ({"x": IMAGES, "y": 3}, "is one value"),
        ({"x": np.array([{}, {}])}, "rather than of objects"),
        ({"x": ["elsewhere.png"]}, "must hold numbers"),
        ({"x": IMAGES[:0]}, "is empty"),
    ],
)
def test_a_bad_npz_is_explained(arrays, message):
    np.savez("d.npz", **arrays)
    with pytest.raises(DataError, match=message):
        labels("d.npz")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(DataError, match="Did you mean 'fashion-mnist'"):
        labels("fashion_mnist")


def test_mnist_mini_is_balanced():
    mini = open_data("mnist-mini", ImageKind)
    for part, each in ("train", 500), ("test", 100):
        digits = [int(mini.items[index].label) for index in mini.indices(part)]
        assert np.bincount(digits).tolist() == [each] * 10
    assert [item.label for item in mini.items[:5]] == list("50419")  # As MNIST begins.
