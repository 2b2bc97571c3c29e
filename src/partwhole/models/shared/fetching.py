"""Getting a pretrained encoder's files, which only the start of training needs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from partwhole.errors import SettingError, log
from partwhole.nn.patches import WIDENING

DOWNLOADS = {
    "facebook/dinov2-small": "88 MB",
    "microsoft/resnet-18": "47 MB",
    "sentence-transformers/all-MiniLM-L6-v2": "91 MB",
    "intfloat/e5-small-v2": "133 MB",
}
WEIGHTS = "model.safetensors"
FROM_SCRATCH = "To train from scratch, pass --model.encoder none.\n"


def _at_hand(encoder: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if (folder := Path(encoder).expanduser()).is_dir():
        return folder / name
    return Path(path) if isinstance(path := try_to_load_from_cache(encoder, name), str) else None


def _file(encoder: str, name: str) -> Path:
    """What has been fetched once is not asked for again."""
    from huggingface_hub import hf_hub_download

    return _at_hand(encoder, name) or Path(hf_hub_download(encoder, name))


def announce(encoder: str) -> None:
    if not _at_hand(encoder, WEIGHTS):
        log.info("Fetching %s, once: %s", encoder, DOWNLOADS.get(encoder, WEIGHTS))


def weights_of(encoder: str) -> dict[str, Tensor]:
    announce(encoder)
    return load_file(_file(encoder, WEIGHTS))


def described(encoder: str) -> Any:
    return json.loads(_file(encoder, "config.json").read_bytes())


def dinov2_sizes(encoder: str) -> tuple[int, int, int, int]:
    """Its width, heads, patch size and layers."""
    told = described(encoder)
    is_usual = told.get("mlp_ratio", WIDENING) == WIDENING and not told.get("use_swiglu_ffn")
    if told["model_type"] != "dinov2" or not is_usual:
        raise ValueError("it is not a small, base or large DINOv2 without registers")
    names = "hidden_size", "num_attention_heads", "patch_size", "num_hidden_layers"
    width, heads, patch, layers = (told[name] for name in names)
    return width, heads, patch, layers


@contextmanager
def getting(name: str, setting: str = "encoder", advice: str = FROM_SCRATCH) -> Iterator[str]:
    try:
        yield name
    except Exception as error:  # The Hub's client has an error of its own for each way to fail.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip()
        size = f" ({DOWNLOADS[name]})" if name in DOWNLOADS else ""
        raise SettingError(
            f"Cannot get the encoder {name}{size}: {reason.partition(chr(10))[0].rstrip('.')}.\n"
            f"{advice}--model.{setting} takes a name on the Hugging Face Hub or, without a "
            f"network, a folder that has its config.json and {WEIGHTS}."
        ) from error
