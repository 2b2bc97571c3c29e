"""Time the fused kernels against plain PyTorch, taking turns in one process.

    python benchmarks/speed.py [--yardsticks FILE]

Plain PyTorch is each op's own reference, or the entry of the same name in a WORKLOADS dict in
FILE. Use a quiet machine.
"""

import argparse
import multiprocessing
import re
import runpy
import statistics
import tempfile
import time
from pathlib import Path

import torch

import partwhole as pw
from partwhole.data import ImageFormat
from partwhole.models import find_system
from partwhole.models.base import Task
from partwhole.models.team import Team
from partwhole.training.folder import RunFolder
from partwhole.training.loop import Trainer
from partwhole.training.processes import lone_fabric

ROUNDS = 9


def routing(backend):
    """Forward and backward: batch 128, 1152 x 8 to 10 x 16, three iterations."""
    poses = pw.ops.squash(torch.randn(128, 1152, 8)).requires_grad_()
    weight = torch.randn(1152, 10, 16, 8).mul_(0.1).requires_grad_()

    def work():
        wholes = pw.ops.dynamic_routing(poses, weight, backend=backend)
        return torch.autograd.grad(wholes.square().sum(), (poses, weight))

    return work


def template_mixture(backend):
    """Forward and backward: batch 128, 40 templates of 11 x 11 on a canvas of 40 x 40."""
    images, zero = torch.rand(128, 1, 40, 40), torch.zeros(1)
    lookups = 2 * torch.eye(2, 3) + 0.4 * torch.randn(128, 40, 2, 3)
    learned = [*torch.rand(2, 40, 1, 11, 11), lookups, torch.rand(128, 40).clamp_min(0.05)]
    learned = [tensor.clone().requires_grad_() for tensor in learned]

    def work():
        total = pw.ops.template_log_likelihood(images, *learned, zero, zero, backend=backend).sum()
        return torch.autograd.grad(total, learned)

    return work


def farthest_points(backend):
    """512 centres from each of 32 clouds of 1,024 points."""
    points = torch.randn(32, 1024, 3)
    return lambda: pw.ops.farthest_points(points, 512, backend)


def nearest_neighbors(backend):
    """The 32 nearest of 1,024 points to each of 512 centres, for 32 clouds."""
    points = torch.randn(32, 1024, 3)
    return lambda: pw.ops.nearest_neighbors(points, points[:, :512], 32, backend)


def projective_pairs_per_second():
    """Crop, mirror, warp and target, as the published recipe has them: 512 images of 32 x 32."""
    system, task = find_system("aet"), Task(ImageFormat(3, 32, 32))
    model_class, images = system.model_class(), torch.rand(512, 3, 32, 32)
    model = model_class(model_class.adapt(system.preset("official").model, task), task)
    return 512_000 / median_milliseconds(lambda: model.pairs(images))[0]


def median_milliseconds(*works):
    times = [[] for _ in works]
    for _ in range(1 + ROUNDS):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[1:]) for taken in times]


def official_scae_step():
    """A whole step of the real loop: batch, loss, gradients and optimiser."""
    with tempfile.TemporaryDirectory() as out:
        run = pw.train(
            "scae", "mnist-mini", preset="official", steps=1, out=out, report=False, quiet=True
        )
        source = run.read("mnist-mini")
        trainer = Trainer(
            RunFolder(Path(out)),
            run.record.settings,
            run.model.train(),
            source,
            source,
            lone_fabric(source.device, "32-true"),
            Team(),
        )
    return lambda: trainer.step(progress=0)


def extra_megabytes(backend):
    """How far the first routing call raises the peak resident memory, gradients included. Linux."""

    def status(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    tiny = torch.rand(1, 1, 8, requires_grad=True)
    pw.ops.dynamic_routing(tiny, torch.rand(1, 1, 16, 8), backend=backend).sum().backward()
    work = routing(backend)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yardsticks")
    file = parser.parse_args().yardsticks
    print(f"{pw.ops.kernel_level()} kernels, {torch.get_num_threads()} threads")
    pairs = {
        "routing": (routing, routing("fused")),
        "template likelihood": (template_mixture, template_mixture("fused")),
        "farthest points": (farthest_points, farthest_points("fused")),
        "nearest neighbours": (nearest_neighbors, nearest_neighbors("fused")),
        "official scae step, against the likelihood alone": (
            template_mixture,
            official_scae_step(),
        ),
    }
    for name, (build, ours) in pairs.items():
        plain = runpy.run_path(file)["WORKLOADS"][build.__name__]() if file else build("reference")
        slow, fast = median_milliseconds(plain, ours)
        print(f"{name}: {fast:.1f} ms against {slow:.0f} ms, {slow / fast:.1f}x")
    print(f"projective pairs: {projective_pairs_per_second():,.0f} a second")
    for backend in "fused", "reference":
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(f"routing memory, {backend}: {fresh.apply(extra_megabytes, [backend]):.0f} MB")


if __name__ == "__main__":
    main()
