import numpy as np
import pytest
from scipy.spatial.distance import pdist

from partwhole import DataError
from partwhole.data.kinds.point_sets import PointSetKind
from partwhole.datasets import open_data
from partwhole.datasets.constellations import generate_constellations
from partwhole.settings import DataSettings
from partwhole.tasks.group import Group


def loaded(data):
    collection = open_data(data, PointSetKind)
    form = PointSetKind.survey(collection, DataSettings()).fitted(range(len(collection)))
    return form.load(collection).tolist(), Group(form).targets(collection, [])


def test_constellations_are_two_squares_and_a_triangle():
    sets, shapes = generate_constellations(2000, seed=0)
    assert np.mean(sets[..., 2].sum(1) == 0) == pytest.approx(1 / 8, abs=0.025)
    assert len({tuple(order) for order in shapes}) > 1500
    for points, shape in zip(sets[:20], shapes, strict=False):
        for index, sides in enumerate([[1, 1, 1, 1, 2, 2]] * 2 + [[1, 1.25, 1.25]]):
            squares = np.sort(pdist(points[shape == index, :2], "sqeuclidean"))
            assert squares / squares[0] == pytest.approx(sides, rel=1e-4)
            assert 4 <= squares[0] <= 64
            assert len(set(points[shape == index, 2])) == 1


@pytest.mark.parametrize(
    "short",
    [[[1e9, 2]], [[1e9, 2], [np.nan, np.nan]], [[1e9, 2, 1], [7, 7, 0]]],
)
def test_absent_points_however_they_are_marked(short):
    sets, labels = loaded(([[[1e9, 0], [1e9 + 4, 2]], short], [["b", "a"], ["b"] * len(short)]))
    assert sets == [[[-1, -0.5, 1], [1, 0.5, 1]], [[-1, 0.5, 1], [0, 0, 0]]]
    assert labels.tolist() == [[1, 0], [0, -1]]


def test_a_folder_of_npy_files(tmp_path):
    (tmp_path / "d").mkdir()
    np.save("d/a.npy", [[0, 0], [2, 2]])
    assert loaded("d") == ([[[-1, -1, 1], [1, 1, 1]]], None)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.zeros((4, 5)), "has shape"),
        ([[0, np.inf]], "not finite"),
        ([[0, 0, 0.3]], "third column"),
        (np.zeros((300, 2)), "limit is 256"),
    ],
)
def test_a_bad_set_is_named(points, message):
    with pytest.raises(DataError, match=f"row 1: .*{message}"):
        loaded([np.eye(2), points])
