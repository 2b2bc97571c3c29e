"""Training on folders, through the command.

python benchmarks/own_data.py scale                       10,000 files against 100,000
python benchmarks/own_data.py large                       224 pixels in 200 classes
python benchmarks/own_data.py kills                       20 kills against an unbroken run
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

SCRATCH = "--model.encoder", "none"


def start(*words):
    command = [sys.executable, "-m", "partwhole", *map(str, words), "--no-report"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def peak_gigabytes(process):
    """Once it has ended. Linux."""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1e6


def write_images(folder, count, side, classes):
    generator = np.random.default_rng(0)
    for index in range(count):
        (own := folder / str(index % classes)).mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(generator.integers(0, 256, (8, 8, 3), np.uint8))
        coarse.resize((side, side), Image.BILINEAR).save(own / f"{index}.jpg")
    return folder


def scale(scratch):
    """Images of 64 x 64 in colour, with nothing cached. The peak is of the whole command."""
    for count in 10_000, 100_000:
        folder, out = write_images(scratch / str(count), count, 64, 10), scratch / f"run-{count}"
        began, process = (
            time.monotonic(),
            start("train", "capsnet", folder, *SCRATCH, "--steps", 1, "--out", out),
        )
        while not (out / "checkpoint" / "state.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.1)
        print(
            f"{count:,} files: {time.monotonic() - began:.0f} s, {peak_gigabytes(process):.2f} GB",
            flush=True,
        )


def large(scratch):
    folder = write_images(scratch / "data", 2000, 224, 200)
    process = start(
        "train",
        "capsnet",
        folder,
        *SCRATCH,
        "--data.size",
        224,
        "--steps",
        5,
        "--out",
        scratch / "run",
    )
    print(f"{peak_gigabytes(process):.2f} GB")


def kills(scratch):
    """Each kill comes at a random moment after the command has started to write."""
    train = (
        "train",
        "capsnet",
        "mnist-mini",
        "--model.stem",
        "5/2x8,3/2x8",
        "--batch-size",
        16,
        "--steps",
        2000,
    )
    assert start(*train, "--out", scratch / "whole").wait() == 0
    out, chance, killed = scratch / "broken", random.Random(0), 0
    while True:
        began = time.time()
        process = (
            start("resume", out) if (out / "run.json").exists() else start(*train, "--out", out)
        )
        if killed == 20:
            assert process.wait() == 0
            break
        while process.poll() is None and not (out.exists() and out.stat().st_mtime > began):
            time.sleep(0.005)
        time.sleep(chance.expovariate(1 / 1.5))
        if process.poll() is not None:
            break
        process.kill()
        process.wait()
        killed += 1
    a, b = (load_file(run / "model.safetensors") for run in (out, scratch / "whole"))
    print(f"{killed} kills; identical weights: {all(torch.equal(a[name], b[name]) for name in a)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PARTWHOLE_DATA"] = f"{folder}/cache"
        jobs = {"scale": scale, "large": large, "kills": kills}
        jobs[sys.argv[1]](Path(folder), *sys.argv[2:])
