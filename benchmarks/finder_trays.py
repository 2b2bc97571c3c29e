"""The finder on drawn objects, from one crop each: F1 in each kind of scene, and pose errors.

    python benchmarks/finder_trays.py FOLDER [KIT ...]

Runs that are already in FOLDER are used again.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import ImageOps

import partwhole as pw
from partwhole.evaluation.finding import posing

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import trays

KITS = {
    "hardware": ["washer", "big washer", "nut", "gear", "bracket", "key"],
    "pills": ["red pill", "green pill", "white tablet"],
    "chips": ["chip 47K", "chip R10", "coin"],
    "sizes": ["bead", "pin", "plate"],
    "hook": ["hook"],
}
HANDED = "bracket", "key", "hook", "coin", "chip 47K", "chip R10", "plate"
STRANGERS = "star", "blue pill", "hook", "key", "gear", "chip 47K"


def scenes(names, kind, random):
    strangers = [trays.sprite(name) for name in STRANGERS if name not in names]
    jumbles = [trays.jumble(trays.sprite(name)) for name in names]
    mirrors = [ImageOps.mirror(trays.sprite(name)) for name in names if name in HANDED]
    options = {
        "textured": {},
        "crowded": {"gap": 0.55, "count": 30},
        "hidden": {"hidden": (0.25, 0.5), "gap": 1.4},
        "strangers": {"others": 2 * strangers, "count": 6},
        "mirrors": {"others": (6 * mirrors)[:6], "count": 6},
        "jumbles": {"others": (12 * jumbles)[:12], "count": 6},
    }
    for at in range(8):
        if kind == "clean":
            yield trays.tray(names, random)
        else:
            ground = trays.ground((800, 600), random, at % 4)
            scene, truth = trays.tray(names, random, scene=ground, **options[kind])
            yield trays.photographed(scene, random), truth


def measured(run, made):
    def rows(objects):
        return np.array([[run.classes.index(n), *pose] for n, *pose in objects]).reshape(-1, 5)

    images, truths = zip(*made, strict=True)
    found = [
        rows([o[name] for name in ("label", "x", "y", "angle", "scale")] for o in result["objects"])
        for result in run.find(list(images))
    ]
    reaches = np.array([max(trays.crop(name).size) / 4 for name in run.classes])
    symmetry = np.array([trays.SYMMETRY.get(name, 1) for name in run.classes])
    return posing(found, [*map(rows, truths)], reaches, symmetry)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for kit in sys.argv[2:] or KITS:
        if not (path := folder / kit).exists():
            examples = trays.write_examples(folder / f"{kit}-examples", KITS[kit])
            pw.train("finder", examples, out=path, report=False, quiet=True)
        run, random, cells = pw.load(path), np.random.default_rng(0), []
        for kind in "clean", "textured", "crowded", "hidden", "strangers", "mirrors", "jumbles":
            got = measured(run, scenes(KITS[kit], kind, random))
            cells.append(f"{kind} {100 * got['f1']:.1f} (P {100 * got['precision']:.0f})")
            if kind == "clean":
                errors = "{position_error:.3f} px {angle_error:.3f}° {scale_error:.2%}".format_map(
                    got
                )
        print(f"{kit:9}", *cells, errors, sep="  ", flush=True)
