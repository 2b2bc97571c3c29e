import math

import pytest
import torch

from partwhole.evaluation.thresholds import are_unlike, fewest_for, promises, threshold_for


@pytest.mark.parametrize(
    ("share", "fewest"), [(0.05, 19), (0.01, 99), (0.1, 9), (0.3, 3), (0.5, 1)]
)
def test_how_many_pieces_a_promise_takes(share, fewest):
    assert fewest_for(share) == fewest
    assert promises(fewest, share) and not promises(fewest - 1, share)


def test_the_threshold_is_the_conformal_rank():
    scores = 1 + torch.randperm(99) / 500
    assert threshold_for(scores, 0.05) == pytest.approx(1 + 94 / 500)  # The 95th of 99.
    assert threshold_for(scores, 0.01) == pytest.approx(1 + 98 / 500)
    assert threshold_for(scores, 0.001) > 1 + 98 / 500


@pytest.mark.parametrize("count", [3, 10, 19, 60, 200])
@pytest.mark.parametrize("share", [0.05, 0.2])
def test_new_pieces_are_flagged_about_as_often_as_allowed(count, share):
    draws = (0.08 * torch.randn(400, count)).exp()
    thresholds = torch.tensor([threshold_for(scores, share) for scores in draws])
    flagged = 1 - torch.special.ndtr(thresholds.log() / 0.08).mean()
    assert share / 2.5 < flagged < 1.15 * share


def test_allowing_more_never_raises_the_threshold():
    for count in 1, 2, 7, 19, 40:
        scores = (0.1 * torch.randn(count)).exp()
        thresholds = [threshold_for(scores, share / 200) for share in range(1, 200)]
        assert thresholds == sorted(thresholds, reverse=True)
        assert math.isfinite(thresholds[0])


@pytest.mark.parametrize("count", [8, 20, 30])
def test_one_bad_piece_is_named_and_does_not_set_the_threshold(count):
    scores = torch.cat([torch.linspace(0.9, 1.1, count - 1), torch.tensor([2.0])])
    assert are_unlike(scores).nonzero().tolist() == [[count - 1]]
    assert threshold_for(scores, 0.05) < 1.3


def test_among_three_a_wild_one_leaves_the_threshold_usable():
    assert threshold_for(torch.tensor([0.95, 1, 40]), 0.05) < 1.3
