"""How long data takes to reach the first step, and how soon what is too large is refused.

    python benchmarks/reading.py

Each time is the median of three fresh processes. Start-up is the time for 200 signals.
"""

import gzip
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from PIL import Image

FIRST_STEP = """
import os, sys, partwhole as pw
from partwhole.training import loop
loop.Trainer.step = lambda *_: os._exit(0)
pw.train(sys.argv[1], sys.argv[2], quiet=True)
sys.exit(1)
"""
OWN_READ = """
import polars, sys, time
start = time.perf_counter()
polars.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


def signals(count):
    random, name = np.random.default_rng(0), f"signals-{count}.csv"
    labels = random.integers(0, 5, count)
    angles = np.arange(200) * (1 + labels[:, None]) / 20 + 6 * random.random((count, 1))
    values = (np.sin(angles) + random.normal(0, 0.3, angles.shape)).round(5)
    frame = pl.DataFrame(values, [f"t{at}" for at in range(200)])
    frame.insert_column(0, pl.Series("label", labels)).write_csv(name)
    return name


def ids_beside_files(count):
    random = np.random.default_rng(0)
    (folder := Path(f"ids-{count}", "train_images")).mkdir(parents=True)
    for at in range(count):
        Image.fromarray(random.integers(0, 256, (16, 16), np.uint8)).save(folder / f"{at}.png")
    table = pl.DataFrame({"id": range(count), "breed": [f"b{at % 5}" for at in range(count)]})
    table.write_csv(folder.parent / "train.csv")
    return str(folder.parent)


def python(program, *words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", program, *words], check=True, capture_output=True)
    return float(done.stdout or time.perf_counter() - start)


def median(program, *words):
    return statistics.median(python(program, *words) for _ in range(3))


def too_large():
    Path("table.csv.gz").write_bytes(gzip.compress(b"1,2,3\n" * 2**22) * 200)
    with zipfile.ZipFile("files.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a/1.png", bytes(4 * 10**8))
    (member := tarfile.TarInfo("a/1.png")).size = 2**32
    pieces = gzip.compress(member.tobuf()), gzip.compress(bytes(2**24)) * 257
    Path("files.tar.gz").write_bytes(b"".join(pieces))
    return "table.csv.gz", "files.zip", "files.tar.gz"


def refusal(name):
    """Its seconds, start-up included, and the most memory that it held."""
    start, peak = time.perf_counter(), 0
    run = psutil.Popen([sys.executable, "-m", "partwhole", "inspect", name], stderr=subprocess.PIPE)
    while run.poll() is None:
        peak = max(peak, run.memory_info().rss)
        time.sleep(0.01)
    assert run.returncode == 2
    return time.perf_counter() - start, peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PARTWHOLE_DATA"] = "cache"
        start_up, some, many = (median(FIRST_STEP, "cnn", signals(n)) for n in (200, 10**4, 10**5))
        own = median(OWN_READ, "signals-100000.csv")
        print(f"start-up {start_up:.1f} s; 10,000 signals {some:.1f} s; 100,000 {many:.1f} s")
        print(f"Polars {own:.2f} s; beyond start-up, {(many - start_up) / own:.1f} times that")
        for count in 5_000, 50_000:
            print(f"{count:,} ids: {python(FIRST_STEP, 'cnn', ids_beside_files(count)):.1f} s")
        for name in too_large():
            seconds, peak = refusal(name)
            print(f"{name}: refused in {seconds:.1f} s, with {peak / 1e9:.1f} GB")
