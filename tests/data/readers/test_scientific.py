"""Each file gives the values that were written into it."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.encaps import encapsulate
from samples import clouds, shapes, train_tiny, write_dicom, write_files

import partwhole as pw
from partwhole.data.kinds.shapes import ShapeKind, surface_points
from partwhole.data.readers.images import image_size, read_pixels
from partwhole.data.readers.shapes import read_shape
from partwhole.datasets import open_data

DEEP = np.random.default_rng(0).integers(0, 4096, (16, 24), np.uint16)
SMOOTH = np.add.outer(np.arange(16) * 100, np.arange(24) * 100).astype(np.uint16)


def pixels(name):
    return read_pixels(Path(name)).squeeze()


@pytest.mark.parametrize(
    ("syntax", "encode", "error"),
    [
        ("51", lambda a: imagecodecs.jpeg8_encode(a, 100, bitspersample=12), 2),
        (
            "57",
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, predictor=4, bitspersample=12),
            0,
        ),
        ("70", lambda a: imagecodecs.ljpeg_encode(a, bitspersample=12), 0),
        ("80", imagecodecs.jpegls_encode, 0),
        ("81", lambda a: imagecodecs.jpegls_encode(a, level=2), 2),
        ("90", lambda a: imagecodecs.jpeg2k_encode(a, 0, codecformat="j2k", bitspersample=12), 0),
    ],
)
def test_compressed_dicom(syntax, encode, error):
    dataset = pydicom.dcmread(write_dicom("a.dcm", SMOOTH))
    dataset.file_meta.TransferSyntaxUID = f"1.2.840.10008.1.2.4.{syntax}"
    dataset.PixelData = encapsulate([bytes(encode(SMOOTH))])
    dataset.save_as("b.dcm")
    assert abs(pixels("b.dcm") - SMOOTH.astype(int)).max() <= error


def test_dicom_without_a_preamble_and_with_its_rescale_elsewhere_or_empty():
    dataset = pydicom.dcmread(write_dicom("a.dcm", DEEP, RescaleSlope="", RescaleIntercept=""))
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as("bare", implicit_vr=True, little_endian=True)
    assert np.array_equal(pixels("a.dcm"), DEEP) and np.array_equal(pixels("bare"), DEEP)
    rescale, group = pydicom.Dataset(), pydicom.Dataset()
    rescale.RescaleSlope, rescale.RescaleIntercept = 1, -1024
    group.PixelValueTransformationSequence = [rescale]
    write_dicom("b.dcm", DEEP, SharedFunctionalGroupsSequence=[group])
    assert np.array_equal(pixels("b.dcm"), DEEP - 1024.0)


@pytest.mark.parametrize(("usual", "odd"), [(12, 8), (10, 16), (8, 12)])
def test_each_dicom_is_read_by_its_own_depth(usual, odd):
    images, names = shapes(20)
    for at, (image, name) in enumerate(zip(images, names, strict=True)):
        bits = usual if at else odd
        stored = (image / 255 * (2**bits - 1)).round().astype(np.uint8 if bits == 8 else np.uint16)
        write_dicom(f"d/{name}/{at}.dcm", stored, bits=bits, Modality="DX")
    run = pw.load(train_tiny("cnn", "d").path)
    for at in 0, 1:
        found = next(run.read(f"d/{names[at]}/{at}.dcm").batches()).inputs
        assert np.allclose(found[0, 0], images[at] / 255, atol=0.005)


def test_ct_keeps_one_scale_at_any_depth():
    for bits in 12, 16:
        write_dicom("a.dcm", DEEP, bits=bits, Modality="CT")
        assert np.array_equal(read_pixels(Path("a.dcm"), depth=12)[..., 0], DEEP)


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "i4", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_of_any_type(dtype, order, compression):
    values = (
        DEEP % 201 - 100.0 if dtype[0] != "u" else DEEP * 2.0 ** (8 * int(dtype[1]) - 12)
    ).astype(dtype)
    tifffile.imwrite("a.tif", values, byteorder=order, compression=compression)
    assert np.array_equal(pixels("a.tif"), values) and image_size(Path("a.tif")) == (16, 24)


def test_white_may_be_zero():
    tifffile.imwrite("a.tif", DEEP, photometric="miniswhite")
    assert np.array_equal(pixels("a.tif"), 65535 - DEEP)


@pytest.mark.parametrize("bands", [np.dstack([DEEP] * 4), np.dstack([DEEP // 20] * 4).astype("u1")])
def test_a_fourth_band_is_opacity_only_if_it_is_opaque_somewhere(bands):
    tifffile.imwrite("a.tif", bands)
    assert np.array_equal(pixels("a.tif"), bands)
    tifffile.imwrite("b.tif", np.dstack([bands[..., :3], ~(0 * bands[..., 0])]))
    assert np.array_equal(pixels("b.tif"), bands[..., :3])


@pytest.mark.parametrize(
    ("void", "told"), [(-3.4028235e38, "-3.4e+38"), (np.nan, "nan"), (-9999, "-9999")]
)
def test_no_data_is_filled_from_the_rest(void, told):
    tifffile.imwrite("a.tif", np.float32([[1, 2], [6, void]]), extratags=[(42113, "s", 0, told)])
    assert pixels("a.tif").tolist() == [[1, 2], [6, 3]]


@pytest.mark.parametrize("image", [DEEP, (DEEP // 16).astype(np.uint8)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_thumbnail_is_no_second_page(image, order):
    with tifffile.TiffWriter("a.tif") as file:
        for page in [image, image[::4, ::4]][::order]:
            file.write(page, subfiletype=int(page is not image), metadata=None)
    assert np.array_equal(pixels("a.tif"), image) and image_size(Path("a.tif")) == (16, 24)


def test_avif_and_jpeg_2000():
    colour = np.dstack([SMOOTH // 16] * 3).astype(np.uint8)
    write_files(".", {"a.avif": imagecodecs.avif_encode(colour, 100), "a.jp2": colour})
    Path("b.jp2").write_bytes(imagecodecs.jpeg2k_encode(DEEP, 0, bitspersample=12))
    assert abs(pixels("a.avif") - colour.astype(int)).max() <= 1
    assert np.array_equal(pixels("a.jp2"), colour) and np.array_equal(pixels("b.jp2"), DEEP)


CORNERS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (2, 0, 0)]
FACES = [(1, 4, 2), (0, 1, 2, 3)]


def ply(form, on_vertices="", on_faces=""):
    """A unit square, and a triangle to its right, which has the label 7."""
    header = f"ply\nformat {form} 1.0\nelement vertex 5\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += f"property int {on_vertices}\n" * bool(on_vertices)
    header += "element face 2\nproperty list uchar int vertex_indices\n"
    header += f"property int {on_faces}\n" * bool(on_faces) + "end_header\n"
    rows = [("3f", *xyz, *[7 * (xyz[0] == 2)] * bool(on_vertices)) for xyz in CORNERS]
    rows += [("B", len(own), *own, *[7 * (4 in own)] * bool(on_faces)) for own in FACES]
    if form == "ascii":
        return header + "".join(" ".join(map(str, row[1:])) + "\n" for row in rows)
    order = ">" if "big" in form else "<"
    forms = [order + row[0] + "i" * (len(row) - (4 if row[0] == "3f" else 2)) for row in rows]
    return header.encode() + b"".join(
        struct.pack(f, *r[1:]) for f, r in zip(forms, rows, strict=True)
    )


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_with_mixed_faces_and_labels(form):
    write_files(".", {"a.ply": ply(form, on_faces="label"), "b.ply": ply(form, "scalar_Label")})
    by_face, by_vertex = (surface_points(read_shape(Path(n)), 600) for n in ("a.ply", "b.ply"))
    assert np.array_equal(by_face.labels == 7, by_face.vertices[:, 0] > 1)
    assert (by_face.labels == 7).sum() == 200
    assert (by_vertex.labels[by_vertex.vertices[:, 0] > 1.5] == 7).all()
    assert (by_vertex.labels[by_vertex.vertices[:, 0] < 1.33] == 0).all()


def test_colours_are_no_labels_and_a_named_column_is():
    points, random = clouds(1)[0][0], np.random.default_rng(0)
    for name in "a.pts", "a.txt":
        np.savetxt(name, np.hstack([points, random.integers(0, 256, (64, 4))]))
        assert read_shape(Path(name)).labels is None
    np.savetxt("b.txt", np.c_[points, np.arange(64) % 2], header="x y z class", comments="")
    assert read_shape(Path("b.txt")).labels.tolist() == [0, 1] * 32


def test_shapenet_part_as_it_was_first_published():
    write_files("d", {"synsetoffset2category.txt": "Plate\t01\nRod\t02\n"})
    for at, points in enumerate(clouds(4)[0]):
        seg = "".join(f"{1 + (x > 0)}\n" for x in points[:, 0])
        text = "".join(" ".join(map(str, row)) + "\n" for row in points)
        write_files(f"d/0{1 + at % 2}", {f"points/{at}.pts": text, f"points_label/{at}.seg": seg})
    found, kind = open_data("d", ShapeKind), ShapeKind(64)
    assert [item.label for item in found.items] == ["Plate", "Plate", "Rod", "Rod"]
    for cloud, parts in zip(kind.load(found), kind.point_labels(found), strict=True):
        assert sorted(parts) == [parts[at] for at in cloud[:, 0].argsort()] and len({*parts}) == 2


def test_modelnet_with_normals_resampled():
    (x, names), files = clouds(30), {}
    for at, (points, name) in enumerate(zip(x, names, strict=True)):
        files[f"{name}/{name}_{at:04}.txt"] = "".join(f"{a},{b},{c},0,0,1\n" for a, b, c in points)
    ids = [Path(name).stem + "\n" for name in files]
    for stem, own in ("modelnet40", ids), ("modelnet10", [n for n in ids if "ball" in n]):
        files |= {f"{stem}_train.txt": "".join(own[:-6]), f"{stem}_test.txt": "".join(own[-6:])}
        files[f"{stem}_shape_names.txt"] = "ball\nplate\nrod\n"
    facts = pw.inspect(write_files("d", files | {"filelist.txt": "\n".join([*files][:30])}))
    assert "clouds" in facts["read_as"] and (facts["count"], facts["split"]["test"]) == (30, 6)
