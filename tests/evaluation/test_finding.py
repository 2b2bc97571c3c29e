import numpy as np
import pytest

from partwhole.evaluation.finding import counting, posing

TRUTH = np.array([[0, 10, 10, 359, 1], [1, 50, 10, 10, 1], [1, 90, 10, 0, 1]], float)
FOUND = np.array(
    [[0, 13, 14, 2, 1.1], [0, 11, 10, 0, 1], [1, 50, 11, 99, 1], [0, 90, 10, 0, 1]], float
)


def test_counts_by_hand():
    got = counting([FOUND, FOUND[:0]], [TRUTH, TRUTH[:0]], 2)
    assert got == {"miscounts": 3, "objects": 3, "count_accuracy": 0.5}


def test_poses_by_hand():
    """The second is a double and the last is of the wrong class. Class 1 is fourfold."""
    got = posing([FOUND], [TRUTH], np.array([8.0, 8]), np.array([1, 4]))
    want = {"f1": 4 / 7, "precision": 0.5, "recall": 2 / 3}
    assert got == pytest.approx(want | {"position_error": 3, "angle_error": 2, "scale_error": 0.05})
