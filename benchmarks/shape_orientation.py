"""How runs on ModelNet take turned and partial shapes, and how long they take to answer.

    python benchmarks/shape_orientation.py modelnet40.npz RUN... [--time [--meshes FOLDER]]

The turns and the one-sided views are made here with SciPy, and go in as a user's arrays would.
With --time, it times the runs instead, against the first.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from speed import median_milliseconds

import partwhole as pw
from partwhole.data.kinds.shapes.movements import DISTURBANCES

FLAWS = {"hidden points": 0.5, "uneven density": 0.5, "noise": 0.02, "stray points": 0.05}


def turned(x, seed):
    turns = Rotation.random(len(x), seed).as_matrix()
    return (x @ turns.transpose(0, 2, 1)).astype(np.float32), turns


def nearest_half(x, seed):
    """To a viewpoint at three radii."""
    viewpoints = Rotation.random(len(x), seed).apply([3, 0, 0])[:, None]
    order = np.linalg.norm(x - viewpoints, axis=2).argsort(1)
    return np.take_along_axis(x, order[:, : x.shape[1] // 2, None], 1)


def labels(run, x):
    return np.array([row["label"] for row in run.predict({"x": x})])


def measure(run, x, y):
    is_any = run.model.task.gives_rotation
    lying, turns = turned(x, 0)
    rows, own = run.predict({"x": lying}), lying if is_any else x
    found = np.array([row["label"] for row in rows])
    yield "turned: accuracy", (found == y).mean()
    yield "turned: map", run.evaluate({"x_test": lying, "y_test": y})["map"]
    yield "two turns: same label", (found == labels(run, turned(x, 1)[0])).mean()
    if is_any:
        ups = (np.array([row["rotation"] for row in rows]) @ turns)[:, 2, 2]
        errors = np.degrees(np.arccos(ups.clip(-1, 1)))
        yield "up axis: median error", np.median(errors)
        yield "up axis: within 10 degrees", (errors < 10).mean()
        halves = x[:, ::2] - x[:, ::2].mean(1, keepdims=True)
        mirrored = np.concatenate([halves, halves * [-1, 1, 1]], 1)
        first, second = (labels(run, turned(mirrored, seed)[0]) for seed in (0, 1))
        yield "exact mirror symmetry: same label", (first == second).mean()
    yield "one-sided views", (labels(run, nearest_half(own, 2)) == y).mean()
    torch.manual_seed(0)
    for name, amount in FLAWS.items():
        flawed = DISTURBANCES[name].apply(torch.from_numpy(own), amount).numpy()
        yield f"{name}, {amount}", (labels(run, flawed) == y).mean()


def time_them(runs, x, meshes):
    jobs = {"one cloud": x[0], "512 clouds": {"x": x[:512]}}
    if meshes:
        files = sorted(meshes.rglob("*.off"), key=lambda path: path.stat().st_size)
        jobs |= {
            f"a mesh of {f.stat().st_size / 1e6:.1f} MB": f
            for f in (files[len(files) // 2], files[-1])
        }
    for name, given in jobs.items():
        calls = {at: lambda run=run, given=given: run.predict(given) for at, run in enumerate(runs)}
        times = [*median_milliseconds(calls).values()]
        print(name, *(f"{each:.1f} ms ({each / times[0]:.2f}x)" for each in times), sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--meshes", type=Path)
    given = parser.parse_args()
    with np.load(given.data) as file:
        x, y = file["x_test"].astype(np.float32), file["y_test"]
    x -= x.mean(1, keepdims=True)
    x /= np.linalg.norm(x, axis=2).max(1)[:, None, None]
    runs = [pw.load(path) for path in given.runs]
    if given.time:
        time_them(runs, x, given.meshes)
    for run in [] if given.time else runs:
        for name, value in measure(run, x, y):
            print(f"{run.path.name}  {name}: {value:.4f}", flush=True)
