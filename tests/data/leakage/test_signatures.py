import numpy as np
import pytest
from samples import clouds, noise, waves

from partwhole.data.checks import check_data
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.shapes import ShapeKind
from partwhole.data.kinds.signals import SignalKind
from partwhole.data.leakage.copies import descriptors
from partwhole.data.leakage.learned import Exposure
from partwhole.data.leakage.signatures import Signatures, near_pairs, values_key
from partwhole.datasets import open_data
from partwhole.settings import DataSettings


def sketched(rows, radius=0.1):
    keys = np.arange(len(rows), dtype=np.uint64)
    return Signatures.of(keys, rows.__getitem__, [radius]).sketches[radius]


def checked(x, kind=ImageKind):
    return check_data(open_data({"x": x}, kind), kind, DataSettings())


@pytest.mark.parametrize(("distance", "share"), [(0.05, 1 / 16), (0.1, 1 / 8), (2, 1 / 2)])
def test_bits_differ_in_proportion_to_distance_and_then_by_chance(distance, share):
    rows, moves = np.random.default_rng(0).normal(size=(2, 500, 40))
    moves *= distance / np.linalg.norm(moves, axis=1, keepdims=True)
    differing = np.bitwise_count(sketched(rows) ^ sketched(rows + moves)).sum(1) / 128
    assert differing.mean() == pytest.approx(share, rel=0.05)


def test_near_sketches_are_found_among_many_and_no_others():
    random = np.random.default_rng(0)
    rows = random.normal(size=(50_000, 20))
    queries = np.concatenate([rows[:300] + random.normal(0, 0.01, (300, 20)), -rows[:300]])
    found = np.unique(near_pairs(sketched(rows), sketched(queries)), axis=0)
    assert len(found) > 295 and (found[:, 0] == found[:, 1]).all()


def test_what_runs_store_never_changes():
    image = (np.arange(576) ** 2 % 251).astype(np.uint8)
    assert values_key(image) == 16345313175543724832
    assert (
        np.bitwise_count(
            sketched(descriptors(image[None]))
            ^ np.array([2071996276232893881, 2332657833454596080], np.uint64)
        ).sum()
        <= 1
    )


def test_a_descriptor_is_the_same_in_all_eight_orientations():
    image = noise(1, 24)[0][0]
    turned = [np.rot90(each, turns).ravel() for each in (image, image.T) for turns in range(4)]
    assert np.ptp(descriptors(np.array(turned)), axis=0).max() < 1e-5


@pytest.mark.parametrize(
    ("kind", "x", "repack"),
    [
        (ImageKind, noise(60)[0], lambda x: np.stack([x / 255] * 3, 1).astype(np.float32)),
        (ImageKind, noise(60)[0], lambda x: np.rot90(x, 1, (1, 2))),
        (
            ImageKind,
            noise(60, 48, coarse=8)[0],
            lambda x: x[:, :, :, None].repeat(2, 1).repeat(2, 2),
        ),
        (ImageKind, noise(60)[0] // 64 + np.arange(16, dtype=np.uint8) * 16, lambda x: x * 1.0),
        (SignalKind, waves(60, channels=2)[0], lambda x: x.round(3).swapaxes(1, 2).astype("f4")),
        (ShapeKind, clouds(60)[0], lambda x: (25.4 * x[:, ::-1, [1, 2, 0]] + 3).round(3)),
    ],
)
def test_learned_items_are_known_in_another_form_and_new_ones_are_not(kind, x, repack):
    learned = checked(x[:40], kind).learned(np.full(40, Exposure.FITTED))
    assert checked(repack(x), kind).exposures(learned).tolist() == [2] * 40 + [0] * 20
    assert sum(values.nbytes for values in learned.arrays.values()) <= 16 * 40
