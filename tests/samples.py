"""Small data sets and checks that many tests share."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from partwhole.data import ImageFormat
from partwhole.models import find_system
from partwhole.models.base import Task

NAMES = np.array(["bar", "box", "post"])


def shapes(count, size=(16, 16), seed=0):
    """Noisy grey images of three easy classes, as bytes, and their names."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 60, (count, *size), dtype=np.uint8)
    for index, image in enumerate(images):
        height, width = [(2, 10), (6, 6), (10, 2)][index % 3]
        top, left = random.integers(1, size[0] - height), random.integers(1, size[1] - width)
        image[top : top + height, left : left + width] = 255
    return images, NAMES[np.arange(count) % 3]


def write_folder(root, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / label / f"{index}.png")
    return root


def relative_error(got, want):
    return float(
        (got.detach().double() - want.detach()).norm() / want.detach().norm().clamp_min(1e-12)
    )


def errors_against_float64(function, inputs):
    """The fused op against its float64 reference: the result's error, then each gradient's."""
    results = []
    for backend, dtype in ("fused", torch.float32), ("reference", torch.float64):
        leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in inputs]
        result = function(*leaves, backend=backend)
        upstream = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        results.append([result, *torch.autograd.grad(result, leaves, upstream.to(dtype))])
    return [relative_error(got, want) for got, want in zip(*results, strict=True)]


def same_weights(first, second):
    a, b = (load_file(f"{run}/model.safetensors") for run in (first, second))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def build(name, shape=(1, 28, 28), classes=10, preset="default", **settings):
    """An untrained model of images."""
    system = find_system(name)
    model_class = system.model_class()
    task = Task(ImageFormat(*shape), [str(index) for index in range(classes)])
    config = replace(system.preset(preset).model, **settings)
    return model_class(model_class.adapt(config, task), task)
