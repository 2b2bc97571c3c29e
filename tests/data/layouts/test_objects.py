"""Arrays under any usual names, and Python's data sets."""

from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import polars as pl
import pytest
import torch
from offers import numbered, offers, opened, seen
from PIL import Image
from samples import clouds, sentences, shapes, train_tiny, waves
from scipy.io import savemat
from torch.utils.data import DataLoader, Dataset

X, NAMES = shapes(30)
Y, CLASSES = np.arange(30) % 3, ["bar", "box", "post"]
SPLIT = {"x_train": X[:21], "y_train": Y[:21], "x_test": X[21:], "y_test": Y[21:]}


@pytest.mark.parametrize(
    "keys",
    [
        "train_images train_labels test_images test_labels",
        "trainX trainY testX testY",
        "Xtrain ytrain Xtest ytest",
        "train_set_x train_set_y test_set_x test_set_y",
        "X_tr y_tr X_te y_te",
        "train/data train/target test/data test/target",
    ],
)
def test_the_names_of_published_arrays(keys):
    arrays = dict(zip(keys.split(), SPLIT.values(), strict=True))
    np.savez("d.npz", **arrays)
    with h5py.File("d.h5", "w") as file:
        file.update(arrays)
    for key, array in arrays.items():
        Path("d", key).parent.mkdir(parents=True, exist_ok=True)
        np.save(f"d/{key}.npy", array)
    assert seen("d.npz") == seen("d.h5") == seen("d") == seen(arrays) == seen(SPLIT)


def test_arrays_by_their_places_and_with_names_for_their_classes():
    np.savez("a.npz", X, Y)
    np.savez("b.npz", scans=X, labels=Y, class_names=CLASSES)
    savemat("c.mat", {"X": X, "Y": Y})
    assert seen("a.npz") == seen("c.mat") == seen((X, Y)) and seen("b.npz") == seen((X, NAMES))
    assert seen({"x": X, "y": Y, "x_dev": X, "y_dev": Y})[-1][2] == "validation"


def test_of_two_arrays_of_labels_one_is_chosen():
    np.savez("d.npz", x=X, fine_labels=Y, coarse_labels=Y % 2)
    assert [opened("d.npz", **own).classes for own in offers("d.npz")] == [[*"01"], [*"012"]]


class Rows(Dataset):
    def __init__(self, rows):
        self.rows = [*rows]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        return self.rows[at]


@pytest.mark.parametrize(
    "label", [int, np.uint8, float, str, torch.tensor, lambda y: torch.tensor([y]), np.atleast_1d]
)
@pytest.mark.parametrize("row", [lambda *own: own, lambda x, y: {"image": x, "label": y}])
@pytest.mark.parametrize("holder", [list, Rows, iter, lambda rows: DataLoader(Rows(rows), 4)])
def test_pairs_and_dicts_with_labels_in_any_form(holder, row, label):
    assert seen(holder([row(x, label(y)) for x, y in zip(X, Y, strict=True)])) == seen((X, Y))


def test_missing_labels_among_numbers():
    for y in [0, None, 2.0], np.array([0, np.nan, 2]), np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1]]):
        assert [item.label for item in opened((X[:3], y)).items] == ["0", None, "2"]


def test_a_dict_may_hold_a_label_for_each_point():
    rows = [{"points": own, "label": (own[:, 0] > 0) * 1} for own in clouds(3)[0]]
    assert all(
        (i.point_labels == r["label"]).all() for i, r in zip(opened(rows).items, rows, strict=True)
    )


class Hub(list):
    """What is used of a Hugging Face Dataset."""

    features = {"img": object(), "label": SimpleNamespace(names=CLASSES)}  # noqa: RUF012


def test_a_hugging_face_set_lends_its_names_and_may_hide_its_labels():
    rows = [{"img": Image.fromarray(x), "label": int(y)} for x, y in zip(X, Y, strict=True)]
    hidden = [row | {"label": -1} for row in rows[:4]]
    splits = {"test": Hub(hidden), "train": Hub(rows[:21]), "validation": Hub(rows[21:])}
    found = train_tiny("cnn", splits).evaluate()
    assert (found["split"], found["count"], found["unlabelled"]) == ("validation", 9, 4)
    assert train_tiny("cnn", Hub(rows)).evaluate() == train_tiny("cnn", (X, NAMES)).evaluate()


def test_splits_as_keras_and_dicts_give_them():
    pairs = (X[:21], Y[:21]), (X[21:], Y[21:])
    assert seen(pairs) == seen({"train": pairs[0], "test": pairs[1]}) == seen(SPLIT)


def test_a_frame_is_read_as_a_table():
    texts, topics = sentences(30)
    frame = pl.DataFrame({"review": texts, "topic": topics})
    assert seen(frame) == seen((frame["review"], frame["topic"])) == seen((texts, topics))
    run = train_tiny("text-cnn", frame)
    assert run.predict(frame) == run.predict(frame.to_dicts()) == run.predict(texts)
    x, y = waves(30)
    steps = pl.DataFrame(numbered(x[:, 0]))
    assert seen(steps.with_columns(label=pl.Series(y))) == seen((steps, y)) == seen((x[:, 0], y))
