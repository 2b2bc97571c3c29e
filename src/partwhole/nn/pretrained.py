"""Any of timm's image networks as a stem."""

import math
import re
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.errors import SettingError, UserError, nearest
from partwhole.extras import require_extra

USUAL_SIDE = 128


def _timm(name: str) -> Any:
    """timm, once the name is known to be one of its own: others could be paths or addresses."""
    timm = require_extra(
        "timm", "timm", f"The backbone {name!r} is not fast, nin or alexnet, so it"
    )
    known = [*timm.list_pretrained(), *timm.list_models()]
    if name not in known or not re.fullmatch(r"[\w.-]+", name):
        guess = nearest(name, ["fast", "nin", "alexnet", *known])
        raise SettingError(
            f"Unknown backbone {name!r}." + (f" Did you mean {guess!r}?" if guess else "")
        )
    return timm


def timm_size(name: str, given: tuple[int, ...] | None) -> tuple[int, int]:
    """The one size that some networks take, or else one that is quick on a CPU."""
    config = _timm(name).get_pretrained_cfg(name)
    if config is None or not config.fixed_input_size:
        return USUAL_SIDE, USUAL_SIDE
    _, height, width = config.input_size
    if given and (given[0], given[-1]) != (height, width):
        raise SettingError(
            f"{name} takes only images of {height} x {width}. Leave out --data.size."
        )
    return height, width


class PretrainedStem(nn.Module):
    """Grey or colour images from 0 to 1, to the network's last feature map.

    Without `download` its weights are random, for a saved run to fill in, and nothing is fetched.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, *, download: bool = False) -> None:
        super().__init__()
        timm = _timm(name)
        self.network = timm.create_model(name, pretrained=False, num_classes=0)
        config = self.network.pretrained_cfg
        if download:
            self.network = timm.create_model(
                name,
                pretrained=True,
                num_classes=0,
                pretrained_cfg_overlay={"file": _fetch(name, config), "custom_load": False},
            )
        self.register_buffer("mean", torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("deviation", torch.tensor(config["std"])[:, None, None])

    def forward(
        self, images: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch features rows columns"]:
        colour = ((images - self.mean) / self.deviation).contiguous(
            memory_format=torch.channels_last
        )
        maps: Tensor = self.network.forward_features(colour)
        if maps.ndim == 3:  # Tokens, of which the last square number are the patches.
            side = math.isqrt(maps.shape[1] - getattr(self.network, "num_prefix_tokens", 0))
            return maps[:, -side * side :].mT.reshape(len(maps), -1, side, side)
        return maps if maps.shape[1] == self.network.num_features else maps.movedim(-1, 1)


def _fetch(name: str, config: dict[str, Any]) -> str:
    """The weights as safetensors. timm itself would fall back to unpickling."""
    hub = require_extra("huggingface_hub", "timm", "Fetching weights")
    if not config.get("hf_hub_id"):
        raise SettingError(f"timm has no pretrained weights for {name}. Choose another backbone.")
    try:
        return str(hub.hf_hub_download(config["hf_hub_id"], "model.safetensors"))
    except Exception as error:  # The client has an error of its own for each way to fail.
        raise UserError(
            f"Cannot fetch the weights of {name} from {config['hf_hub_id']}: {error}"
        ) from error
