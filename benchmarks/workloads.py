"""The work that benchmarks/speed.py times. Each function builds one, and returns its call."""

import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.distributed import Processes, lone_fabric
from partwhole.models import find_system
from partwhole.runs.folder import RunFolder
from partwhole.settings import updated
from partwhole.tasks.represent import Pretrain
from partwhole.training.loop import Trainer
from partwhole.training.planning import plan


def _differentiated(function, *inputs):
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    return lambda: torch.autograd.grad(function(*leaves).square().sum(), leaves)


def routed(function, batch=128, parts=1152, wholes=10):
    poses = pw.ops.squash(torch.randn(batch, parts, 8))
    return _differentiated(function, poses, 0.1 * torch.randn(parts, wholes, 16, 8))


def routing(backend, compiled=False, **sizes):
    def function(poses, weight):
        return pw.ops.dynamic_routing(poses, weight, backend=backend)

    return routed(torch.compile(function) if compiled else function, **sizes)


def labml_routing():
    from labml_nn.capsule_networks import Router

    router, poses = Router(1152, 10, 8, 16, 3), pw.ops.squash(torch.randn(128, 1152, 8))
    leaves = poses.requires_grad_(), router.weight
    return lambda: torch.autograd.grad(router(poses).square().sum(), leaves)


def single_routing(backend):
    poses, weight = pw.ops.squash(torch.randn(1, 1152, 8)), 0.1 * torch.randn(1152, 10, 16, 8)
    return lambda: pw.ops.dynamic_routing(poses, weight, backend=backend)


def convolution(backend):
    """Channels last, which is the faster layout for torch's own."""
    maps = torch.randn(128, 256, 20, 20).contiguous(memory_format=torch.channels_last)

    def function(maps, weight):
        if backend == "reference":
            return F.conv2d(maps, weight, stride=2)
        return pw.ops.large_conv2d(maps, weight, None, 2, 0, backend=backend)

    return _differentiated(function, maps, 0.01 * torch.randn(256, 256, 9, 9))


def likelihood(backend, compiled=False):
    images, zero = torch.rand(128, 1, 40, 40), torch.zeros(1)
    lookups = 2 * torch.eye(2, 3) + 0.4 * torch.randn(128, 40, 2, 3)

    def function(*learned):
        return pw.ops.template_log_likelihood(images, *learned, zero, zero, backend=backend)

    learned = *torch.rand(2, 40, 1, 11, 11), lookups, torch.rand(128, 40).clamp_min(0.05)
    return _differentiated(torch.compile(function) if compiled else function, *learned)


def farthest_points(backend):
    points = torch.randn(32, 1024, 3)
    return lambda: pw.ops.farthest_points(points, 512, backend)


def fpsample_points():
    from fpsample import bucket_fps_kdline_sampling

    clouds = torch.randn(32, 1024, 3).numpy()
    return lambda: [bucket_fps_kdline_sampling(cloud, 512, h=3, start_idx=0) for cloud in clouds]


def nearest_neighbors(backend):
    """The plain form is `cdist` with `topk`, which is faster than the exact reference."""
    points = torch.randn(32, 1024, 3)
    if backend == "reference":
        return lambda: torch.cdist(points[:, :512], points).topk(32, largest=False)
    return lambda: pw.ops.nearest_neighbors(points, points[:, :512], 32, backend)


def projective_pairs():
    """Crop, mirror, warp and target, as AET's published recipe has them: 512 images of 32 x 32."""
    system, task = find_system("aet"), Pretrain(ImageKind(3, 32, 32))
    model_class, images = system.model_class(), torch.rand(512, 3, 32, 32)
    model = model_class(model_class.adapt(system.preset("official").model, task), task)
    return lambda: model.pairs(images)


def step(model, preset, backend, **changes):
    """A whole step of the loop that `partwhole train` runs: batch, loss, gradients, optimiser."""
    data = "mnist-mini"
    if model == "point2spatialcapsule":
        data = np.random.default_rng(0).normal(size=(80, 1024, 3)), np.arange(80) % 10
    settings = updated(find_system(model).preset(preset), {"backend": backend, **changes})
    job, cpu = plan(model, preset, settings, data, torch.device("cpu")), torch.device("cpu")
    with tempfile.TemporaryDirectory() as empty:
        parts = job.record.settings, job.model, job.train, job.validation
        trainer = Trainer(RunFolder(Path(empty)), *parts, lone_fabric(cpu, "32-true"), Processes())
    return lambda: trainer.step(progress=0)
