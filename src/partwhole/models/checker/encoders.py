"""The two frozen encoders, and fetching them, which only the start of training needs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from safetensors.torch import load_file
from torch import Tensor, nn

from partwhole.errors import SettingError, log
from partwhole.models.checker import CheckerConfig
from partwhole.models.checker.cues import Features
from partwhole.nn.patches import WIDENING, PatchEncoder
from partwhole.nn.residual import FrozenResNet

SURFACE_PIXELS, SURFACE_STRIDE = 11.6, 16
"""The ResNet sees a cell in so many pixels."""
DOWNLOADS = {CheckerConfig.encoder: "88 MB", CheckerConfig.surface_encoder: "47 MB"}


class Encoders(nn.Module):
    def __init__(self, config: CheckerConfig) -> None:
        super().__init__()
        assert config.architecture and config.cells
        (width, heads, self.patch, *stages), (rows, columns) = config.architecture, config.cells
        self.cells, self.size = (rows, columns), (self.patch * rows, self.patch * columns)
        self.meaning = PatchEncoder(width, heads, self.patch, config.layers, self.cells)
        self.surface = FrozenResNet(stages[:3], stages[3:])
        self.widths = {"meaning": width, "surface": sum(stages[1:3])}

    def fetch(self, config: CheckerConfig) -> None:
        with _getting(config, "encoder") as name:
            self.meaning.take(load_file(_file(name, "model.safetensors")))
        with _getting(config, "surface_encoder") as name:
            self.surface.take(load_file(_file(name, "model.safetensors")))

    def forward(self, views: Float[Tensor, "batch channels height width"]) -> Features:
        """A surface is the ResNet's second and third stages, over 3 x 3 as in PatchCore."""
        size = [
            SURFACE_STRIDE * max(round(side * SURFACE_PIXELS / SURFACE_STRIDE), 1)
            for side in self.cells
        ]
        stages = self.surface(F.interpolate(views, size, mode="bilinear", antialias=True))[1:]
        pooled = (F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False) for maps in stages)
        surface = [
            F.interpolate(maps, self.cells, mode="bilinear", antialias=True) for maps in pooled
        ]
        return Features(self.meaning(views), torch.cat(surface, 1).movedim(1, 3))


def architecture_of(config: CheckerConfig) -> tuple[int, ...]:
    """The DINOv2's width, heads and patch size, and three ResNet stages' widths and depths."""
    with _getting(config, "encoder") as name:
        told = _described(name)
        is_usual = told.get("mlp_ratio", WIDENING) == WIDENING and not told.get("use_swiglu_ffn")
        if told["model_type"] != "dinov2" or not is_usual:
            raise ValueError("it is not a small, base or large DINOv2 without registers")
        if config.layers > (layers := told["num_hidden_layers"]):
            raise ValueError(f"it has {layers} layers, and --model.layers is {config.layers}")
        sizes = told["hidden_size"], told["num_attention_heads"], told["patch_size"]
    with _getting(config, "surface_encoder") as name:
        told = _described(name)
        if (told["model_type"], told.get("layer_type")) != ("resnet", "basic"):
            raise ValueError("it is not a ResNet of basic blocks, as ResNet-18 and -34 are")
        return *sizes, *told["hidden_sizes"][:3], *told["depths"][:3]


def _described(encoder: str) -> Any:
    return json.loads(_file(encoder, "config.json").read_bytes())


def _file(encoder: str, name: str) -> Path:
    """What has been fetched once is not asked for again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (folder := Path(encoder).expanduser()).is_dir():
        return folder / name
    if isinstance(path := try_to_load_from_cache(encoder, name), str):
        return Path(path)
    if name != "config.json":
        log.info("Fetching %s, once: %s", encoder, DOWNLOADS.get(encoder, name))
    return Path(hf_hub_download(encoder, name))


@contextmanager
def _getting(config: CheckerConfig, setting: str) -> Iterator[str]:
    try:
        yield (name := getattr(config, setting))
    except Exception as error:  # The Hub's client has an error of its own for each way to fail.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        raise SettingError(
            f"Cannot get the encoder {name}: {reason.partition(chr(10))[0].rstrip('.')}.\n"
            f"Give --model.{setting.replace('_', '-')} a name on the Hugging Face Hub. Without a "
            "network, give it a folder that has the config.json and model.safetensors."
        ) from error
