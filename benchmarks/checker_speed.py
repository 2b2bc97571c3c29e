"""Time the checker's training and `predict`, from a file to a row, beside a bag of patches.

    python benchmarks/checker_speed.py FOLDER [--pieces DATA]

Runs are made in FOLDER. DATA is in MVTec's layout, and by default is drawn. The bag is PatchCore's
without its subsampling: every ResNet-18 patch of every good picture, at 256 pixels.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from speed import median_milliseconds

import partwhole as pw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import boards


def patches(network, path):
    image = Image.open(path).convert("RGB").resize((256, 256), Image.BILINEAR)
    stages = network(torch.tensor(np.array(image)).movedim(2, 0)[None] / 255)[1:]
    maps = [F.interpolate(F.avg_pool2d(each, 3, 1, 1), 32, mode="bilinear") for each in stages]
    return torch.cat(maps, 1)[0].flatten(1).T


@torch.no_grad()
def compare(run, good, test):
    network = run.model.encoders.surface
    memory = torch.cat([patches(network, path) for path in good])

    def search(bag):
        own = patches(network, test)
        return (
            torch.stack([torch.cdist(own, some).amin(1) for some in bag.split(2048)]).amin(0).max()
        )

    works = {
        "checker": lambda: run.predict([test]),
        "bag": lambda: search(memory),
        "a tenth of the bag": lambda: search(memory[: len(memory) // 10]),
    }
    for work in works.values():
        work()
    times = median_milliseconds(works)
    return ", ".join(
        f"{who} {ms:.0f} ms ({ms / times['checker']:.1f}x)" for who, ms in times.items()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pieces", type=Path)
    given = parser.parse_args()
    data = given.pieces or boards.write_set(given.folder / "boards", 200, 1, 0, faults=())
    good, test = sorted(data.glob("train/good/*")), min(data.glob("test/good/*"))
    for count in 16, len(good):
        start, out = time.perf_counter(), given.folder / f"run-{count}"
        run = pw.train("checker", {"x": good[:count]}, out=out, report=False, quiet=True)
        seconds, size = time.perf_counter() - start, (out / "model.safetensors").stat().st_size
        print(f"{count} good pictures: trained in {seconds:.0f} s, {size / 1e6:.0f} MB;", end=" ")
        print(compare(run, good[:count], test), flush=True)
