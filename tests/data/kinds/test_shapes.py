import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from torch.testing import assert_close

from partwhole import DataError
from partwhole.data.kinds.shapes import ShapeKind, surface_points
from partwhole.data.readers.shapes import read_shape
from partwhole.datasets import named, open_data, open_inputs
from partwhole.datasets.solid_parts import sample_solid
from partwhole.datasets.solids import FAMILIES, solids
from partwhole.settings import DataSettings
from partwhole.tasks.segment import Segment

BOX = trimesh.creation.box((1, 2, 4))
POINTS = np.random.default_rng(0).integers(-500, 500, (40, 3)) / 8
SQUARE = "OFF\n4 1 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n"
MESHES = {
    "a.off": BOX.export(file_type="off"),
    "glued.OFF": BOX.export(file_type="off").replace("OFF\n", "OFF"),
    "a.obj": BOX.export(file_type="obj"),
    "a.stl": BOX.export(file_type="stl"),
    "text.stl": BOX.export(file_type="stl_ascii"),
    "a.ply": BOX.export(file_type="ply"),
    "text.ply": BOX.export(file_type="ply", encoding="ascii"),
}


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def loaded(inputs, **settings):
    form = ShapeKind(**{"points": 32} | settings)
    return form.load(open_inputs(inputs, form))


def rows(separator=" ", points=POINTS):
    return "\n".join(separator.join(map(str, row)) for row in points.tolist())


@pytest.mark.parametrize("name", MESHES)
def test_a_mesh_is_sampled_by_area_with_outward_normals(name):
    cloud = surface_points(read_shape(written(name, MESHES[name])), 2800)
    on_face = np.isclose(abs(cloud.vertices), [0.5, 1, 2])
    assert on_face.sum(0) == pytest.approx([1600, 800, 400], abs=6)
    assert np.allclose(cloud.normals, on_face * np.sign(cloud.vertices))
    assert cloud.vertices[on_face[:, 0], 2].std() == pytest.approx(4 / 12**0.5, rel=0.05)


@pytest.mark.parametrize("name", [name for name in MESHES if name != "a.obj"])
@pytest.mark.parametrize("lost", [3, 30, 150])
def test_a_cut_off_mesh_is_refused(name, lost):
    whole = MESHES[name].rstrip() if name.startswith(("text", "glued", "a.off")) else MESHES[name]
    with pytest.raises(DataError, match=f"{name}: .*cut off"):
        loaded(written(name, whole[: -lost - 8 * (name == "text.stl")]))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.ply", "", "is empty"),
        ("a.off", SQUARE.replace("1 1 0", "1 nan 0"), "NaN or infinite, at point 2"),
        ("a.off", SQUARE.replace("2 3\n", "2 4\n"), "names a vertex beyond"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2", "none with any area"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 inf 0\nf 1 2 3", "NaN or infinite"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 1 2", "cut off: line 5"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9", "not a valid OBJ"),
        ("a.xyz", "1 2 3\n\n4 5 6\n7 8", "line 4 is not 3 numbers"),
        ("a.xyz", "x,y,z\n1,n/a,3\n4,5,6\n7,8,9", "line 2 is not 3 numbers"),
        ("a.xyz", "1 2 nan\n4 5 6", "NaN or infinite"),
        ("a.xyz", "1 2\n3 4 5\n6 7 8", "line 1"),
        ("a.xyz", "1 2 3\n1 2 3", "no two different points"),
        ("a.pts", "5\n1 2 3\n4 5 6", "names 5 rows"),
        ("a.npy", "\x93NUMPY", "cut off"),
    ],
)
def test_a_faulty_file_is_named_with_its_reason(name, content, reason):
    with pytest.raises(DataError, match=f"{name}: .*{reason}"):
        loaded(written(name, content))


@pytest.mark.parametrize(
    "text",
    [
        rows(),
        "Scan 3 of 12\n" + rows().replace("-", "−").replace("\n", " wall\n") + " floor",
        rows(", "),
        rows("\t").replace("\n", "\r\n\r\n"),
        "\ufeffScan of 3 May\n\nX;Y;Z\n" + rows(";").replace(".", ",") + "\n;;\n",
        rows().replace(".", ","),
        "//Id,Z,X,Y\n" + rows(",", np.column_stack([range(40), POINTS[:, [2, 0, 1]]])),
        rows(" ", np.column_stack([POINTS, POINTS * 0 + 255])),
    ],
)
def test_a_cloud_as_people_save_it(text):
    assert np.array_equal(read_shape(written("a.xyz", text)).vertices, POINTS)


@pytest.mark.parametrize("points", [8, 40, 100])
def test_order_units_origin_and_container_change_nothing(points):
    np.save("a.npy", POINTS[::-1] * 1024 + [6e5, 5e6, 200])
    ply = written("a.ply", trimesh.PointCloud(POINTS).export(file_type="ply"))
    first, *others = loaded([POINTS, "a.npy", ply], points=points)
    assert len(first.unique(dim=0)) == min(points, 40)
    assert_close(first.norm(dim=1).max(), torch.tensor(1.0))
    for other in others:
        assert_close(other, first)


def test_the_up_axis_becomes_z_without_mirroring():
    corner = np.array([[0.0, 0, 0], [1, 0, 0], [0, 5, 0], [0, 0, 2]])
    (cloud,) = loaded(corner, points=4, up="y")
    edges = cloud[1:] - cloud[0]
    assert edges.abs().amax(0).argmax() == 2
    assert torch.linalg.det(edges[edges.norm(dim=1).argsort()[[0, 2, 1]]]) > 0


def test_colours_are_not_taken_for_normals():
    with pytest.raises(DataError, match="no normals of length 1"):
        loaded(np.column_stack([POINTS, POINTS * 0 + 255]), normals=True)
    normals = ShapeKind(32, normals=True, augment="strong").vary(
        loaded(written("a.off", SQUARE), normals=True)
    )
    assert_close(normals[0, :, 3:], torch.tensor([0.0, 0, 1]).expand(32, 3))


def test_a_mesh_is_sampled_once(monkeypatch):
    for name in "d/bed/train/1.off", "d/bed/test/2.off", "d/sofa/Train/3.off":
        written(name, SQUARE.replace("1 1 0", f"1 {name[-5]} 0"))
    written("d/README.txt", "About these.")
    collection = open_data("d", ShapeKind)
    assert [item[2:4] for item in collection.items] == [
        ("bed", "test"),
        ("bed", "train"),
        ("sofa", "train"),
    ]
    ShapeKind.survey(collection, DataSettings())
    monkeypatch.setattr("partwhole.data.kinds.shapes.read_shape", None)
    assert ShapeKind().load(open_data("d", ShapeKind)).shape == (3, 1024, 3)


def test_modelnet_is_unpacked_from_its_archive(monkeypatch):
    (path := named.data_home() / "modelnet10" / "ModelNet10.zip").parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name in "ModelNet10/bed/train/a.off", "ModelNet10/bed/test/b.off", "__MACOSX/c.off":
            archive.writestr(name, SQUARE)
    checksum = f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    monkeypatch.setitem(named.MODELNET, "modelnet10", named.Download("", {path.name: checksum}))
    assert [item.split for item in open_data("modelnet10", ShapeKind).items] == ["test", "train"]


def test_the_shapenet_part_layout():
    written("d/synsetoffset2category.txt", "Mug\t037\n")
    for part in "train", "val", "test":
        written(
            f"d/train_test_split/shuffled_{part}_file_list.json",
            json.dumps([f"shape_data/037/{part}"]),
        )
        written(
            f"d/037/{part}.txt",
            rows(" ", np.column_stack([POINTS, POINTS, 36.0 + (POINTS[:, 0] > 0)])),
        )
    collection, form = open_data("d", ShapeKind), ShapeKind(32)
    assert [item[2:4] for item in collection.items] == [
        ("Mug", p) for p in ("train", "validation", "test")
    ]
    labels, x = Segment(form).targets(collection, ["36", "37"]), form.load(collection)[..., 0]
    assert x[labels == 0].max() < x[labels == 1].min()


def test_generated_points_lie_on_their_own_part():
    assert len(FAMILIES) >= 8
    for solid in solids(20, seed=0):
        points, pieces = sample_solid(solid, 1024, np.random.default_rng(0))
        rounded, centres, halves = solid.pieces[pieces].transpose(1, 0, 2)
        unit = (points - centres) / halves
        assert np.allclose(
            np.maximum(abs(unit).max(1), np.linalg.norm(unit * rounded, axis=1)), 1, atol=1e-4
        )
        assert {solid.parts[at] for at in pieces} == set(solid.parts)
