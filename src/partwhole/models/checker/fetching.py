"""Getting the pretrained encoder, which only the start of training needs."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file

from partwhole.errors import SettingError, log
from partwhole.models.checker import CheckerConfig
from partwhole.nn.patches import WIDENING, PatchEncoder

ADVICE = (
    "Give --model.encoder a DINOv2: a name on the Hugging Face Hub, or without a network, a folder "
    "that has its config.json and model.safetensors."
)


def _file(encoder: str, name: str) -> Path:
    """What has been fetched once is not asked for again."""
    if (folder := Path(encoder).expanduser()).is_dir():
        return folder / name
    if not isinstance(path := try_to_load_from_cache(encoder, name), str):
        size = " (88 MB)" * (encoder == CheckerConfig.encoder and name != "config.json")
        log.info("Fetching %s of %s%s", name, encoder, size)
        path = hf_hub_download(encoder, name)
    return Path(path)


def _refusal(encoder: str, reason: object) -> SettingError:
    told = str(reason).strip().splitlines()[0].rstrip(".")
    return SettingError(f"Cannot get the encoder {encoder}: {told}.\n{ADVICE}")


def architecture_of(encoder: str, layers: int) -> tuple[int, int, int]:
    """Its width, heads and patch size."""
    try:
        told = json.loads(_file(encoder, "config.json").read_bytes())
        is_usual = told.get("mlp_ratio", WIDENING) == WIDENING and not told.get("use_swiglu_ffn")
        if told["model_type"] != "dinov2" or not is_usual:
            raise ValueError("it is not a small, base or large DINOv2 without registers")
        if layers > told["num_hidden_layers"]:
            raise ValueError(
                f"it has {told['num_hidden_layers']} layers, and --model.layers is {layers}"
            )
        return told["hidden_size"], told["num_attention_heads"], told["patch_size"]
    except Exception as error:  # The client has an error of its own for each way to fail.
        raise _refusal(encoder, error) from error


def fetch(network: PatchEncoder, encoder: str) -> None:
    try:
        network.take(load_file(_file(encoder, "model.safetensors")))
    except Exception as error:
        raise _refusal(encoder, error) from error
