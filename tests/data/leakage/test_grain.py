import io

import boards
import numpy as np
import pytest
from PIL import Image

from partwhole.data.checks import check_data
from partwhole.data.kinds.pieces import PieceKind
from partwhole.datasets import open_data
from partwhole.settings import DataSettings


def copy_sets(data):
    return check_data(open_data(data, PieceKind), PieceKind, DataSettings()).copy_sets


def saved(pixels, quality):
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(content))


COPIES = {
    "same": lambda pixels: pixels,
    "jpeg": lambda pixels: saved(pixels, 90),
    "darker": lambda pixels: (0.9 * pixels).round().astype(np.uint8),
    "larger": lambda pixels: np.array(Image.fromarray(pixels).resize((390, 270), Image.BICUBIC)),
}


@pytest.mark.parametrize("way", COPIES)
def test_copies_are_found_among_pieces_that_all_look_alike(way):
    pieces = [boards.board(seed, variant=0) for seed in range(6)]
    assert copy_sets([*pieces, COPIES[way](pieces[2])]) == [[2, 6]]


def test_shots_that_differ_only_in_their_noise_are_no_copies():
    random, piece = np.random.default_rng(0), boards.board(0)
    piece = np.array(Image.fromarray(piece).quantize(12).convert("RGB"))
    shots = (piece + random.normal(0, 2, (6, *piece.shape))).clip(0, 255).astype(np.uint8)
    assert copy_sets(shots) == []


def test_a_piece_with_a_fault_drawn_on_it_is_no_copy():
    good = [boards.board(seed) for seed in range(3)]
    (faint := good[0].copy())[50:52, 120:124] += 9
    assert copy_sets(([*good, faint], ["good"] * 3 + ["spot"])) == []
