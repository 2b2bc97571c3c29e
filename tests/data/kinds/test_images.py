import numpy as np
import pytest
import torch
from PIL import Image
from samples import shapes
from torch.testing import assert_close

from partwhole import DataError
from partwhole.data.kinds.images import ImageKind
from partwhole.data.kinds.images.augment import augment_images
from partwhole.datasets import open_data, open_inputs
from partwhole.settings import DataSettings

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (10, 12), dtype=np.uint8)
COLOUR = RANDOM.integers(0, 256, (10, 12, 3), dtype=np.uint8)


def fitted(data, **settings):
    collection = open_data(data, ImageKind)
    train = collection.indices("train")
    return ImageKind.survey(collection, DataSettings(**settings)).fitted(train)


def tensor(inputs, form):
    return form.unpack(form.load(open_inputs(inputs, form)))


def saved(image, name="a.png", **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(name, **options)
    return name


@pytest.mark.parametrize(
    "holder",
    [
        lambda: GREY,
        lambda: GREY / 255,
        lambda: GREY.astype(np.float32),
        lambda: GREY.astype(np.int64),
        lambda: GREY.astype(np.uint16) * 257,
        lambda: torch.tensor(GREY[None] / 255),
        lambda: GREY[None, ..., None],
        lambda: Image.fromarray(GREY),
        lambda: saved(GREY),
        lambda: saved(GREY, "named-wrongly.jpg", format="png"),
        lambda: saved(GREY.astype(np.uint16) * 257),
        lambda: saved(Image.fromarray(GREY).convert("RGB"), "a.bmp"),
        lambda: saved(Image.fromarray(GREY).convert("RGBA")),
        lambda: saved(Image.fromarray(GREY).convert("P")),
    ],
)
def test_the_same_picture_gives_the_same_tensor(holder):
    assert_close(
        tensor(holder(), ImageKind(1, 10, 12)), torch.tensor(GREY / 255).float()[None, None]
    )


@pytest.mark.parametrize("image", [COLOUR, COLOUR.transpose(2, 0, 1)])
def test_channels_may_come_first_or_last(image):
    want = torch.tensor(COLOUR / 255).float().permute(2, 0, 1)[None]
    assert_close(tensor(image, ImageKind(3, 10, 12)), want)


def test_colour_becomes_luma_for_a_grey_model():
    want = torch.tensor(np.asarray(Image.fromarray(COLOUR).convert("L")) / 255).float()
    assert_close(tensor(COLOUR, ImageKind(1, 10, 12))[0, 0], want, atol=1.01 / 255, rtol=0)


def test_a_photograph_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    got = tensor(saved(np.rot90(GREY), exif=exif), ImageKind(1, 10, 12))
    assert_close(got[0, 0], torch.tensor(GREY / 255).float())


@pytest.mark.parametrize(("ink", "want"), [(0, [1, 0]), (255, [0, 1])])
def test_a_drawing_that_is_only_transparency_survives(ink, want):
    rgba = np.array([[[ink] * 3 + [0], [ink] * 3 + [255]]], np.uint8)
    assert tensor(saved(rgba), ImageKind(1, 1, 2)).flatten().tolist() == want


def test_close_16_bit_levels_stay_apart():
    files = [saved(np.full((4, 4), level, np.uint16), f"{level}.png") for level in (1000, 1010)]
    form = fitted(files)
    assert tensor(files, form).mean((1, 2, 3)).tolist() == [0, 1]
    with pytest.raises(DataError, match="range 1000 to 1010"):
        tensor(GREY, form)


def test_values_that_are_no_picture_are_refused_by_a_model_of_pictures():
    with pytest.raises(DataError, match="0 to 1 or 0 to 255"):
        tensor(GREY / 60 - 1, ImageKind(1, 10, 12))


@pytest.mark.parametrize("scale", [1 / 255, 1.0])
def test_floats_train_as_bytes_do(scale):
    images = shapes(9)[0]
    assert fitted(images * scale) == fitted(images)


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_a_mask_of_ones_is_white(dtype):
    masks = (shapes(9)[0] > 128).astype(dtype)
    assert tensor(masks, fitted(masks)).unique().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shape", "want"),
    [
        ((3, 20, 30), (1, 20, 30)),
        ((3, 20, 30, 2), (2, 20, 30)),
        ((3, 7, 20, 30), (7, 20, 30)),
        ((3, 16, 8, 8), (16, 8, 8)),
        ((3, 200, 200, 3), (3, 64, 64)),
        ((3, 120, 640), (1, 28, 148)),
    ],
)
def test_the_shape_follows_the_data(shape, want):
    assert fitted(RANDOM.integers(0, 256, shape, dtype=np.uint8)).image_shape == want


def test_resizing_keeps_a_cue_at_one_end():
    wide = np.zeros((3, 120, 640), np.uint8)
    wide[..., -10:] = 255
    assert tensor(wide, fitted(wide))[..., -1].min() == 1


def test_test_images_have_no_say_in_the_format():
    assert fitted({"x_train": [GREY], "x_test": np.ones((5, 30, 30, 3)) * [1, 2, 900]}) == fitted(
        [GREY]
    )


def test_every_unreadable_file_is_named(tmp_path):
    saved(np.tile(COLOUR, (9, 9, 1)), "cut.jpg")
    (cut := tmp_path / "cut.jpg").write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "empty.png").touch()
    with pytest.raises(DataError, match=r"(?s)cut\.jpg.*empty\.png.*Repair or remove"):
        tensor([saved(GREY), "cut.jpg", "empty.png"], ImageKind(1, 4, 4))


def test_nan_is_named_by_row():
    images = np.zeros((3, 5, 5))
    images[1, 2, 2] = np.nan
    with pytest.raises(DataError, match="row 1: holds NaN"):
        fitted(images)


def test_augmentation_follows_the_content():
    strokes = np.zeros((2000, 16, 16), np.uint8)
    strokes[:, 7] = 255
    assert fitted(strokes).augment == "warp"
    assert fitted(RANDOM.integers(0, 256, (2000, 16, 16), dtype=np.uint8)).augment == "nudge"
    assert fitted(strokes, augment="none").augment == "none"


def test_shifts_are_whole_pixels_and_each_image_has_its_own():
    dots = torch.zeros(600, 1, 28, 56)
    dots[..., 14, 28] = 1
    _, _, rows, columns = (augment_images(dots, "shift") > 0.999).nonzero().T
    assert len(rows) == 600
    assert rows.unique().tolist() == list(range(12, 17))
    assert columns.unique().tolist() == list(range(24, 33))


@pytest.mark.parametrize("name", ["nudge", "warp", "strong", "photo"])
def test_augmentation_brings_in_no_black_border(name):
    assert_close(augment_images(torch.ones(8, 3, 20, 30), name), torch.ones(8, 3, 20, 30))
