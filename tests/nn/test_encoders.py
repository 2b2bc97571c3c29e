"""Our own frozen encoders against transformers, on the same weights."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from samples import ENCODERS
from torch.testing import assert_close
from transformers import AutoModel

from partwhole.nn.patches import DEVIATION, MEAN, PatchEncoder
from partwhole.nn.residual import FrozenResNet


def theirs(name, images):
    network = AutoModel.from_pretrained(ENCODERS / name).eval()
    mean, deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]
    return network((images - mean) / deviation, output_hidden_states=True).hidden_states


@pytest.mark.parametrize(("channels", "cells"), [(3, (5, 5)), (1, (3, 8))])
def test_dinov2(channels, cells):
    ours, images = (
        PatchEncoder(8, 2, 4, 2, cells),
        torch.rand(2, channels, 4 * cells[0], 4 * cells[1]),
    )
    ours.take(load_file(ENCODERS / "dinov2/model.safetensors"))
    want = F.layer_norm(theirs("dinov2", images)[2][:, 1:], [8]).unflatten(1, cells)
    assert_close(ours(images), want, atol=0.01, rtol=0)  # Ours rounds its weights to float16.
    again = PatchEncoder(8, 2, 4, 2, cells)
    again.load_state_dict(ours.state_dict())
    assert torch.equal(again(images), ours(images))


def test_resnet():
    ours, images = FrozenResNet([2, 4, 4], [1, 2, 1]), torch.rand(2, 3, 48, 80)
    ours.take(load_file(ENCODERS / "resnet/model.safetensors"))
    assert_close(ours(images), list(theirs("resnet", images)[1:]), atol=1e-4, rtol=1e-4)
