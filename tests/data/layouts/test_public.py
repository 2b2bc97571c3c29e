"""Made-up items, laid out as well-known public sets are shipped."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from samples import clouds, sentences, shapes, waves, write_files

import partwhole as pw

IMAGES, NAMES = shapes(60)
NUMBERS = np.arange(60) % 3
TEXTS = [f"{text} number {at}" for at, text in enumerate(sentences(60)[0])]
SPLITS = ["train"] * 45 + ["test"] * 15
ROWS = list(zip(range(60), NAMES, SPLITS, strict=True))
BY_NAME, BY_NUMBER = ["bar", "box", "post"], ["0", "1", "2"]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def tiny_imagenet():
    files = {f"train/{n}/images/{n}_{at}.JPEG": IMAGES[at] for at, n, _ in ROWS[:45]}
    files |= {f"train/{n}/{n}_boxes.txt": f"{n}_{at}.JPEG\t0\t1\t9\t9" for at, n, _ in ROWS[:45]}
    files |= {f"val/images/val_{at}.JPEG": IMAGES[at] for at in range(45, 60)}
    boxes = [(f"val_{at}.JPEG", n, at % 2, at % 5, 15, 15 - at % 4) for at, n, _ in ROWS[45:]]
    files |= {"val/val_annotations.txt": lines(boxes, "\t"), "wnids.txt": "\n".join(BY_NAME)}
    write_files("d", files | {"test/images/test_0.JPEG": IMAGES[0].T})
    return "d", "images", BY_NAME, {"train": 45, "validation": 15, "test": 0}


def intel_scenes():
    files = {f"seg_{s}/seg_{s}/{n}/{at}.jpg": IMAGES[at] for at, n, s in ROWS}
    write_files("d", files | {"seg_pred/seg_pred/7.jpg": IMAGES[0].T})
    return "d", "images", BY_NAME, {"test": 15}


def food_101():
    files = {f"images/{n}/{at}.jpg": IMAGES[at] for at, n, _ in ROWS}
    for split in "train", "test":
        files[f"meta/{split}.txt"] = lines([f"{n}/{at}"] for at, n, s in ROWS if s == split)
    write_files("d", files | {"meta/classes.txt": "\n".join(BY_NAME), "README.txt": "Food."})
    return "d", "images", BY_NAME, {"test": 15}


def ham10000():
    files = {
        f"HAM10000_images_part_{1 + at // 30}/ISIC_{at:07}.jpg": IMAGES[at] for at in range(60)
    }
    header = "lesion_id", "image_id", "dx", "dx_type", "age", "sex"
    rows = [
        (f"HAM_{at % 30}", f"ISIC_{at:07}", n, ["histo", "follow_up"][at % 2], at % 9 * 5.0, "male")
        for at, n, _ in ROWS
    ]
    write_files("d", files | {"HAM10000_metadata.csv": lines([header, *rows])})
    return "d", "images", BY_NAME, {}


def fer2013():
    uses = ["Training"] * 36 + ["PublicTest"] * 9 + ["PrivateTest"] * 15
    cells = [" ".join(map(str, image.ravel())) for image in IMAGES]
    rows = [("emotion", "pixels", "Usage"), *zip(NUMBERS, cells, uses, strict=True)]
    write_files("d", {"fer2013.csv": lines(rows)})
    return "d/fer2013.csv", "images", BY_NUMBER, {"train": 36, "validation": 9, "test": 15}


def medmnist():
    parts = {"train": slice(36), "val": slice(36, 45), "test": slice(45, 60)}
    arrays = {f"{split}_images": IMAGES[some] for split, some in parts.items()}
    np.savez("d.npz", **arrays, **{f"{s}_labels": NUMBERS[at, None] for s, at in parts.items()})
    return "d.npz", "images", BY_NUMBER, {"train": 36, "validation": 9, "test": 15}


def imdb_reviews():
    files = {f"{s}/{n}/{at}_7.txt": TEXTS[at] for at, n, s in ROWS}
    files |= {f"{s}/urls_{n}.txt": "http://example.org/title/1" for _, n, s in ROWS}
    files |= {f"train/unsup/{at}_0.txt": f"no stars for {at}" for at in range(9)}
    write_files("d", files | {"imdbEr.txt": "0.1\n0.3\n", "imdb.vocab": "the", "README": "Hi."})
    return "d", "texts", BY_NAME, {"test": 15}


def ag_news():
    rows = [(f'"{at % 3}"', f'"Day {at}"', f'"{TEXTS[at]}, it is said"') for at in range(60)]
    files = {"train.csv": lines(rows[:45]), "test.csv": lines(rows[45:])}
    write_files("d", files | {"classes.txt": "\n".join(BY_NAME), "readme.txt": "News, by topic."})
    return "d", "texts", BY_NUMBER, {"test": 15}


def uci_har():
    x = waves(60)[0][:, 0]
    for split, some in ("train", slice(45)), ("test", slice(45, 60)):
        files = {
            f"X_{split}.txt": lines(([f" {v:.7e}" for v in row] for row in x[some]), " "),
            f"y_{split}.txt": lines(NUMBERS[some, None]),
            f"subject_{split}.txt": lines(np.arange(60)[some, None] // 3),
            f"Inertial Signals/body_acc_x_{split}.txt": lines(x[some, :9], " "),
            f"Inertial Signals/body_acc_y_{split}.txt": lines(x[some, 9:18], " "),
        }
        write_files(f"d/{split}", files)
    write_files("d", {"activity_labels.txt": "0 SITTING\n1 LAYING\n2 WALKING\n"})
    return "d", "signals", BY_NUMBER, {"test": 15}


def modelnet_hdf5():
    x, parts = clouds(60, 128)[0], {"train0": slice(24), "train1": slice(24, 45)}
    write_files("d", {"train_files.txt": "data/d/ply_data_train0.h5\ndata/d/ply_data_train1.h5\n"})
    for name, some in (parts | {"test0": slice(45, 60)}).items():
        with h5py.File(f"d/ply_data_{name}.h5", "w") as file:
            file.update(data=x[some], label=NUMBERS[some, None], normal=x[some])
    return "d", "clouds", BY_NUMBER, {"test": 15}


SETS = [
    tiny_imagenet, intel_scenes, food_101, ham10000, fer2013, medmnist, imdb_reviews, ag_news,
    uci_har, modelnet_hdf5,
]  # fmt: skip


@pytest.mark.parametrize("write", SETS)
def test_a_public_layout_reads_without_a_flag(write):
    path, kind, classes, sizes = write()
    facts = pw.inspect(Path(path))
    assert kind in facts["read_as"] and facts["classes"] == dict.fromkeys(classes, 20)
    assert facts["split"] == facts["split"] | sizes
    assert sum(facts["split"][name] for name in ("train", "validation", "test")) == 60
