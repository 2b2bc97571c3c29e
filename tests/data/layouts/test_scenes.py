from pathlib import Path

import numpy as np
import pytest
import trays

from partwhole.data.collection import Known
from partwhole.data.kinds.scenes import SceneKind
from partwhole.datasets import open_data
from partwhole.errors import DataError

KNOWN = Known(["M4 nut", "bolt"])


def read(text, known=KNOWN):
    for name in "ab":
        Path(f"{name}.png").touch()
    Path("t.csv").write_text(text, encoding="utf-8")
    return {item.id: item.objects for item in open_data("t.csv", SceneKind, known=known).items}


@pytest.mark.parametrize(
    "text",
    [
        "path,M4 nut,bolt\na.png,2,1\nb.png,0,0\n",
        "May\n\nFile;BOLT;m4_nut;Total;note\nA.PNG;1;2,0;3;ok\n\nb.png;;;0;\nTotal;1;2;3;\n",
        "image\tclass\tcount\na.png\tM4 nut\t2\na.png\tBolt\t1\nb.png\tbolt\t0\n",
    ],
)
def test_counts_as_people_write_them(text):
    found = read(text)
    assert sorted(found["a.png"][:, 0]) == [0, 0, 1] and np.isnan(found["a.png"][:, 1:]).all()
    assert found["b.png"].shape == (0, 5) and len(found) == 2


def test_one_class_needs_only_a_count():
    assert len(read("path,count\na.png,3\n", Known(["bolt"]))["a.png"]) == 3


@pytest.mark.parametrize(
    "text",
    [
        "path,label,x,y,angle,scale\na.png,bolt,1.5,2,-30,\nb.png,,,,,\n",
        "Label;Y (px);X (px);Angle (deg);Path\nbolt;2;1,5;−30°;a.png\n;;;;b.png\n",
    ],
)
def test_poses_as_people_write_them(text):
    found = read(text)
    np.testing.assert_equal(found["a.png"], [[1, 1.5, 2, -30, np.nan]])
    assert not len(found["b.png"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,M4 nut,blot\na.png,1,2\n", "no column of counts for the class 'bolt'. Is it 'blot'"),
        ("path,M4 nut,bolt\na.png,1,2.5\n", "line 2: 'bolt' must be a whole number"),
        ("path,M4 nut,bolt\na.png,1,many\n", "line 2: 'bolt' must be a number"),
        ("path,M4 nut,bolt\na.png,1,2\na.png,1,2\n", "a.png twice"),
        ("path,label,x,y\na.png,screw,1,2\n", "line 2, has the class 'screw'"),
        ("path,label,x,y\na.png,bolt,1,\n", "line 2: 'y' must be a number"),
        ("path,label,x,y\na.png,,1,2\n", "line 2, has no class"),
    ],
)
def test_a_table_in_doubt_names_the_cause(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_loose_crops_are_named_by_their_stems():
    trays.write_examples("d", ["nut"])
    trays.crop("key").save("d/Yale key.png")
    assert open_data("d", SceneKind).classes == ["Yale key", "nut"]
    assert open_data("d/Yale key.png", SceneKind).classes == ["Yale key"]
