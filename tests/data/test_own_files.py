import struct
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageDraw, ImageOps
from samples import same_weights, shapes, train_tiny, write_dicom, write_folder

import partwhole as pw
from partwhole import machine
from partwhole.data import cache, source
from partwhole.data.kinds.images import ImageKind
from partwhole.data.readers.images import image_size, read_pixels
from partwhole.datasets import open_data, open_inputs
from partwhole.settings import DataSettings

DEEP = np.random.default_rng(0).integers(0, 65536, (6, 9, 3), np.uint16)


def test_deep_colour_keeps_its_16_bits():
    Path("a.png").write_bytes(imagecodecs.png_encode(DEEP))
    tifffile.imwrite("a.tif", DEEP, photometric="rgb")
    tifffile.imwrite("b.tif", DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for name in "a.png", "a.tif", "b.tif":
        assert np.array_equal(read_pixels(Path(name)), DEEP)


def test_a_tiff_may_have_many_channels_but_not_pages():
    bands = np.random.default_rng(0).random((5, 8, 9), np.float32)
    tifffile.imwrite("a.tif", bands, imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(read_pixels(Path("a.tif")), bands.transpose(1, 2, 0))
    tifffile.imwrite("b.tif", bands)
    with pytest.raises(ValueError, match="stack of pages"):
        read_pixels(Path("b.tif"))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_as_a_viewer_shows_it(name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored := (DEEP >> 8).astype(np.uint8)).save(name, exif=exif, lossless=True)
    (tagged := Image.fromarray(stored)).getexif()[274] = orientation
    want = np.asarray(ImageOps.exif_transpose(tagged))
    assert np.array_equal(read_pixels(Path(name)), want)
    assert image_size(Path(name)) == want.shape[:2]


def test_dicom_is_rescaled_and_inverted():
    stored = np.array([[0, 100], [2000, 4095]], np.uint16)
    rescaled = write_dicom("a.dcm", stored, RescaleSlope=2, RescaleIntercept=-1024)
    assert read_pixels(rescaled)[..., 0].tolist() == [[-1024, -824], [2976, 7166]]
    assert read_pixels(write_dicom("b", stored, "MONOCHROME1"))[..., 0].tolist() == [
        [4095, 3995],
        [2095, 0],
    ]


def test_a_dicom_patient_stays_on_one_side():
    images, labels = shapes(40)
    for at, (image, label) in enumerate(zip(images, labels, strict=True)):
        write_dicom(f"d/{label}/IM{at}", image.astype(np.uint16) * 9, PatientID=f"p{at // 4}")
    items = open_data("d", ImageKind).items
    pairs = [item.content for item in items], [item.label for item in items]
    split = train_tiny("cnn", "d").record.split
    assert train_tiny("cnn", pairs).record.split == split
    assert pw.inspect(pairs)["groups"] == pw.inspect("d")["groups"] == 10
    patients = [int(item.content.name[2:]) // 4 for item in items]
    assert not {patients[at] for at in split.train} & {
        patients[at] for at in split.test + split.validation
    }


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    write_dicom("a.dcm", np.zeros((2, 2), np.uint16))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(pw.UserError, match=r"pip install '\.\[dicom\]'"):
        ImageKind(1, 2, 2).load(open_inputs("a.dcm", ImageKind(1, 2, 2)))


def test_clutter_is_ignored_and_wrong_extensions_are_read(caplog):
    write_folder(Path("d/TRAIN"), shapes(3)[0], ["猫", "猫", "кот"])
    Path("d/TRAIN/猫/0.png").rename("d/TRAIN/猫/0.dat")
    for name in "._1.png", "1.png~", "Thumbs.db", "~$notes.docx", "1.png:Zone.Identifier":
        Path("d/TRAIN/猫", name).write_bytes(b"clutter")
    assert [item.label for item in open_data("d", ImageKind).items] == ["кот", "猫", "猫"]
    assert not caplog.text


def test_transparency_can_be_kept_as_a_channel():
    rgba = np.dstack([np.full((4, 4, 3), 100), np.arange(16).reshape(4, 4) * 17]).astype(np.uint8)
    (image := Image.fromarray(rgba)).save("a.png")
    image.convert("L").save("b.png")
    form = ImageKind(4, 4, 4, alpha=True)
    kept, held, opaque = (
        form.load(open_inputs(given, form))[0] for given in ("a.png", image, "b.png")
    )
    assert (
        np.array_equal(kept[3], rgba[..., 3])
        and torch.equal(kept, held)
        and (opaque[3] == 255).all()
    )


def test_a_resized_picture_is_the_same_tensor_from_a_file_and_from_floats():
    Image.fromarray(pixels := shapes(1, (40, 30))[0][0]).save("a.png")
    form = ImageKind(1, 12, 12)
    holders = "a.png", pixels / 255, pixels * 1.0, [np.dstack([pixels] * 3 + [pixels * 0 + 255])]
    first, *others = (form.load(open_inputs(given, form)) for given in holders)
    assert all(torch.equal(first, other) for other in others)


def test_too_many_pixels_are_refused_from_the_header():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    for side in 14_000, 90_000:
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
        Path(f"{side}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    assert image_size(Path("14000.png")) == (14_000, 14_000)
    with pytest.raises(ValueError, match="the limit is 268,435,456"):
        read_pixels(Path("90000.png"))


def test_an_archive_that_would_not_fit_is_refused_unopened(monkeypatch):
    np.savez_compressed("d.npz", x=np.zeros((100, 100, 100), np.uint8))
    monkeypatch.setattr(machine, "free_memory", lambda: 10**6)
    with pytest.raises(pw.DataError, match=r"(?s)unpacked.*files in a folder"):
        open_data("d.npz", ImageKind)


@pytest.fixture
def decodings(monkeypatch):
    seen = []

    def counted(content, **options):
        seen.append(content)
        return read_pixels(content, **options)

    monkeypatch.setattr("partwhole.data.kinds.images.blocks.read_pixels", counted)
    return seen


def test_files_are_decoded_once_until_they_change(decodings):
    write_folder(Path("d"), *shapes(30))
    train_tiny("cnn", "d", report=True)
    assert len(decodings) == 30
    Image.fromarray(np.full((16, 16), 7, np.uint8)).save("d/bar/0.png")
    run = train_tiny("cnn", "d")
    assert decodings[30:] == [Path("d/bar/0.png")]
    assert (run.record.preprocessing.load(run.record.open())[0] == 7).all()


def test_streaming_trains_the_same_weights_even_with_a_damaged_cache(monkeypatch):
    write_folder(Path("d"), *shapes(30))
    train_tiny("cnn", "d", out="held")
    monkeypatch.setattr(source, "MOST_BYTES_HELD", 0)
    train_tiny("cnn", "d", out="streamed")
    (database,) = cache.data_home().glob("decoded/*")
    database.write_bytes(b"damaged" * 1000)
    train_tiny("cnn", "d", out="uncached")
    assert same_weights("held", "streamed") and same_weights("held", "uncached")


def test_a_bad_file_is_skipped_only_when_told_and_counted(caplog):
    write_folder(Path("d"), *shapes(30))
    Path("d/bar/empty.png").touch()
    Path("d/box/cut.png").write_bytes(Path("d/box/1.png").read_bytes()[:-60])
    with pytest.raises(pw.DataError, match=r"(?s)empty.png: is empty.*cut.png.*--data.skip-bad"):
        train_tiny("cnn", "d")
    run = train_tiny("cnn", "d", reading={"skip_bad": True})
    assert "Skipped 2" in caplog.text and pw.load(run.path).evaluate()["skipped"] == 2
    assert pw.resume(run.path, steps=5, report=False).record.split.count == 30


def copies(images):
    return ImageKind.survey(open_data(images, ImageKind), DataSettings()).copies().tolist()


def test_two_handwritten_ones_are_not_copies():
    def one(tick):
        ImageDraw.Draw(image := Image.new("L", (112, 112))).line([60, 10, 52, 100], 255, 16)
        ImageDraw.Draw(image).line([52, 100, 52 + tick, 100], 255, 4)
        return np.asarray(image.resize((28, 28), Image.BOX))

    assert np.corrcoef(one(0).ravel(), one(10).ravel())[0, 1] > 0.995
    assert copies([one(0), one(10)]) == []


def test_one_shape_in_two_colours_is_no_copy():
    shape = shapes(1)[0][0][..., None] // 255
    red, green = (shape * np.array(colour, np.uint8) for colour in ([200, 0, 0], [0, 200, 0]))
    assert copies([red, green, red // 100 * 101]) == [[0, 2]]


def test_inspect_finds_each_kind_of_problem():
    smooth = [
        np.asarray(Image.fromarray(image[:5, :5]).resize((48, 48), Image.BICUBIC))
        for image in shapes(31, seed=3)[0]
    ]
    write_folder(Path("d/train"), smooth[:30], ["<b>", "y"] * 15)
    write_folder(Path("d/test"), [smooth[30], smooth[0]], ["y", "y"])
    Image.fromarray(smooth[1]).resize((90, 90)).save("d/train/y/again.jpg")
    Path("d/train/y/bad.png").write_text("No.")
    Path("d/notes.doc").touch()
    facts = pw.inspect("d", out="sheet.html")
    assert (facts["count"], facts["distinct"], facts["unique"]) == (33, 32, 31)
    assert facts["classes"] == {"<b>": 15, "y": 18}
    found = {
        problem["kind"]: [Path(name).name for name in problem["items"]]
        for problem in facts["problems"]
    }
    assert found == {
        "unreadable": ["bad.png"],
        "conflict": ["1.png", "0.png"],
        "copies": ["1.png", "0.png"],
        "near copies": ["1.png", "again.jpg"],
        "left out": ["notes.doc"],
        "leak": ["1.png"],
    }
    assert "&lt;b&gt; (15)" in Path("sheet.html").read_text()


@pytest.mark.parametrize("white", [1, 255])
def test_a_file_of_floats_is_a_picture_on_either_scale(white):
    pixels, form = np.linspace(0, 1, 16, dtype=np.float32).reshape(4, 4), ImageKind(1, 4, 4)
    Image.fromarray(pixels * white).save("a.tif")
    assert np.allclose(form.load(open_inputs("a.tif", form)), pixels)
