import pytest
import torch
import torch.nn.functional as F

from partwhole.evaluation import neighbours
from partwhole.evaluation.classification import beats_guessing, confusion
from partwhole.evaluation.clustering import cluster_accuracy, kmeans, point_accuracy
from partwhole.evaluation.probes import linear_probe

T = torch.tensor


def test_confusion_has_true_classes_as_rows():
    assert confusion(T([1, 1, 0]), T([0, 1, 0]), 2).tolist() == [[1, 1], [0, 1]]


def test_guessing_is_the_commonest_class():
    skewed = (torch.arange(100) < 10).long()
    assert not beats_guessing(0.91, skewed)
    assert beats_guessing(0.99, skewed)
    assert beats_guessing(0.7, torch.arange(100) % 2)


def test_clusters_are_matched_one_to_one():
    """A majority vote would give both clusters the label 0, and score 5 of 6."""
    assert cluster_accuracy(T([0, 0, 0, 1, 1, 1]), T([0, 0, 0, 0, 0, 1])) == 4 / 6


def test_point_accuracy_matches_each_set_and_survives_gaps_in_the_ids():
    owners = T([[2, 2, 0, 0], [1, 1, 1, -1], [-1, -1, -1, -1]])
    labels = T([[0, 0, 1, 1], [0, 0, 1, -1], [-1, -1, -1, -1]])
    assert point_accuracy(owners, labels) == 6 / 7


def test_kmeans_and_the_probe_find_separate_blobs():
    labels = torch.arange(90) % 3
    points = 10 * torch.eye(3)[labels] + torch.randn(90, 3)
    assert cluster_accuracy(torch.cdist(points, kmeans(points, 3)).argmin(1), labels) == 1
    assert torch.equal(linear_probe(points[:60], 5 * labels[:60], points[60:]), 5 * labels[60:])


@pytest.mark.parametrize("count", [2, 7, 65, 700])
def test_neighbours_match_a_full_sort(count):
    features = torch.randn(count, 5, dtype=torch.float64)
    unit = F.normalize(features)
    want = (unit @ unit.T).argsort(descending=True)[:, 1:6]
    assert torch.equal(neighbours.cosine_neighbours(features, 5), want)


def test_a_large_set_is_searched_in_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "LARGEST_GALLERY", 50)
    found = neighbours.cosine_neighbours(torch.randn(100, 4), 3)
    assert found[:50].max() < 50 <= found[50:].min()
