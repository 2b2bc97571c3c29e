"""Two CPU processes on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import samples
from samples import same_weights, shapes

import partwhole as pw

TRAIN = "train cnn d.npz --model.stem 3/2x8 --model.hidden 8 --batch-size 16 --no-report"
TORCHRUN = (
    "-m torch.distributed.run --nproc-per-node 2 "
    "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
)

WHOLE_BATCH = """
import torch
from partwhole.nn import agreement_loss
from partwhole.distributed import together

torch.manual_seed(0)
views, weight = torch.rand(2, 8, 5), torch.rand(5, 3, requires_grad=True)
(want,) = torch.autograd.grad(agreement_loss(*(views @ weight), 0.3), weight)
with together(torch.device("cpu"), 2, "32-true") as (_, processes):
    own = views.chunk(2, 1)[processes.rank] @ weight
    (mine,) = torch.autograd.grad(agreement_loss(*map(processes.rows, own), 0.3), weight)
    torch.testing.assert_close(processes.total(mine) / 2, want)

from samples import TINY, train_tiny

for name in TINY:
    options = {} if name in ("scae", "pcae", "checker") else {"accumulate": 2}
    unused_decoder = {"reconstruction_weight": 0} if name == "point2spatialcapsule" else {}
    train_tiny(name, model=unused_decoder, out=name, **options)

from partwhole.models.scae.constellations import ConstellationAutoencoder as CCAE

types, loss = set(), CCAE.loss
CCAE.loss = lambda self, batch, done: types.add(batch.inputs.dtype) or loss(self, batch, done)
train_tiny("ccae", precision="bf16-mixed")
assert types == {torch.float32}, types
"""


@pytest.fixture(autouse=True)
def data(isolated, monkeypatch):
    (x, y), (x_test, y_test) = shapes(90, (12, 12)), shapes(499, (12, 12), seed=1)
    np.savez("d.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def python(line):
    result = subprocess.run(
        [sys.executable, *line.split()], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_run_survives_the_death_of_a_process_and_two_evaluate_as_one():
    words = [sys.executable, "-m", "partwhole", *TRAIN.split(), "--devices", "2", "--steps", "120"]
    with subprocess.Popen([*words, "--out", "broken"], stdout=subprocess.DEVNULL) as leader:
        while not Path("broken/model.safetensors").exists():
            assert leader.poll() is None
            time.sleep(0.01)
        (follower,) = psutil.Process(leader.pid).children()
        follower.kill()
        try:
            assert leader.wait(60) != 0
        finally:
            leader.kill()
    assert python("-m partwhole resume broken --no-report").count("On the test split") == 1
    python(f"{TORCHRUN} -m partwhole {TRAIN} --steps 120 --out whole")
    assert same_weights("whole", "broken")
    scores = json.loads(python("-m partwhole evaluate whole --devices 2 --json"))
    assert scores["count"] == 499 and scores["accuracy"] > 0.8
    alone = pw.load("whole").evaluate()
    assert scores.pop("baselines") == alone.pop("baselines")
    assert scores == pytest.approx(alone, abs=1e-6)


def test_a_batch_wide_loss_sees_the_whole_batch_and_every_model_trains(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(samples.__file__).parent), prepend=os.pathsep)
    Path("program.py").write_text(WHOLE_BATCH)
    python(f"{TORCHRUN} program.py")
    assert all(pw.load(name).step for name in samples.TINY)
