from collections import Counter

import numpy as np
import pytest
from PIL import Image
from samples import shapes, write_folder

from partwhole import DataError
from partwhole.data.kinds.images import ImageKind
from partwhole.data.splits import split_data
from partwhole.datasets import open_data
from partwhole.settings import DataSettings


def split(data, seed=0, stratify=True, **options):
    collection = open_data(data, ImageKind, DataSettings(**options))
    copies = ImageKind.survey(collection, DataSettings(**options)).copies()
    return collection, split_data(collection, copies, seed, stratify=stratify)


def sides(made):
    return {
        index: name for name in ("train", "validation", "test") for index in getattr(made, name)
    }


def test_each_class_is_shared_out_in_proportion():
    x, y = shapes(300)[0], np.repeat(["common", "scarce", "single"], [259, 40, 1])
    _, made = split((x, y))
    assert sorted(made.train + made.validation + made.test) == list(range(300))
    assert Counter(y[made.test]) == Counter(y[made.validation]) == {"common": 39, "scarce": 6}
    assert split((x, y))[1] == made != split((x, y), seed=1)[1]


def test_the_users_parts_are_kept():
    x, y = shapes(120)
    with_test = split(
        {"x_train": x[:100], "y_train": y[:100], "x_test": x[100:], "y_test": y[100:]}
    )[1]
    assert with_test.test == list(range(100, 120)) and len(with_test.validation) == 10
    with_val = split({"x_train": x[:100], "y_train": y[:100], "x_val": x[100:], "y_val": y[100:]})[
        1
    ]
    assert with_val.validation == list(range(100, 120)) and with_val.test == []


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_on_one_side(tmp_path, seed):
    random = np.random.default_rng(0)
    (root := tmp_path / "d").mkdir()
    for n in range(20):
        picture = Image.fromarray(random.integers(0, 256, (6, 6), dtype=np.uint8)).resize((90, 90))
        picture.save(root / f"{n}-original.png")
        picture.save(root / f"{n}-same.png")
        picture.resize((70, 70)).save(root / f"{n}-smaller.jpg", quality=85)
    _, made = split(root, seed)
    side = sides(made)
    assert all(side[n] == side[n + 1] == side[n + 2] for n in range(0, 60, 3))
    assert len(made.test) == len(made.validation) == 9


def test_a_common_look_is_not_a_copy():
    random = np.random.default_rng(0)
    alike = random.integers(0, 4, (100, 16, 16), dtype=np.uint8)
    alike[:, 4:12, 7:9] = 255
    assert len(split(alike)[1].test) == 15


def test_groups_stay_on_one_side(tmp_path):
    folders = [f"{'ab'[n % 2]}/patient{n % 20}" for n in range(100)]
    collection, made = split(write_folder(tmp_path / "d", shapes(100)[0], folders), class_depth=1)
    assert len({(collection.items[index].group, side) for index, side in sides(made).items()}) == 20


def test_without_stratifying_labels_change_nothing():
    x, y = shapes(60)
    assert (
        split((x, y), stratify=False)[1] == split((x, np.sort(y)), stratify=False)[1] == split(x)[1]
    )


def test_too_few_distinct_items_are_refused():
    x, y = shapes(3)
    with pytest.raises(DataError, match="too few distinct items"):
        split((np.tile(x, (9, 1, 1)), np.tile(y, 9)))


def test_training_items_that_cross_the_users_split_are_left_out():
    x, y = shapes(33)
    data = {"x_train": x[:30], "y_train": y[:30], "groups_train": np.arange(30)}
    data |= {
        "x_test": [x[0], x[1, ::-1], x[30], x[31]],
        "y_test": y[:4],
        "groups_test": [90, 91, 5, 92],
    }
    data |= {"x_val": x[31:], "y_val": y[31:]}
    made = split(data)[1]
    assert (made.test, made.validation, made.unused) == ([32, 33, 34, 35], [31], (0, 1, 5, 30))
    assert made.counts == {"left_out_of_training": 4}


def test_a_split_that_leaves_too_little_to_train_on_is_refused():
    x, y = shapes(30)
    with pytest.raises(DataError, match="nothing of the class 'bar'"):
        split({"x_train": x, "y_train": y, "x_test": x[::3], "y_test": y[::3]})
