"""The first layers of a pretrained DINOv2, or all, quick to load and to run."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from partwhole.nn.dense import Dense

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EPSILON, WIDENING = 1e-6, 4


class Layer(nn.Module):
    """A transformer's layer, whose norms' gains and residual scales are in its dense layers."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.asking, self.answering = Dense(width, 3 * width), Dense(width, width)
        self.widening, self.narrowing = (
            Dense(width, WIDENING * width),
            Dense(WIDENING * width, width),
        )

    def take(self, weights: Mapping[str, Tensor], name: str) -> None:
        def pair(*layers: str) -> list[Tensor]:
            return [
                torch.cat([weights[f"{name}.{layer}.{field}"] for layer in layers])
                for field in ("weight", "bias")
            ]

        asking = [f"attention.attention.{role}" for role in ("query", "key", "value")]
        for own, layers, norm in (
            (self.asking, asking, "norm1"),
            (self.widening, ["mlp.fc1"], "norm2"),
        ):
            (weight, bias), (gain, shift) = pair(*layers), pair(norm)
            own.take(weight * gain, bias + weight @ shift)
        for own, layer, at in (
            (self.answering, "attention.output.dense", 1),
            (self.narrowing, "mlp.fc2", 2),
        ):
            (weight, bias), scale = pair(layer), weights[f"{name}.layer_scale{at}.lambda1"]
            own.take(scale[:, None] * weight, scale * bias)

    def asked(self, tokens: Tensor) -> Float[Tensor, "3 batch heads tokens dim"]:
        """The queries, keys and values."""
        asked: Tensor = self.asking(_normed(tokens))
        return torch.unflatten(asked, 2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, tokens: Tensor) -> Tensor:
        heard = F.scaled_dot_product_attention(*self.asked(tokens)).transpose(1, 2).flatten(2)
        tokens = tokens + self.answering(heard)
        result: Tensor = tokens + self.narrowing(F.gelu(self.widening(_normed(tokens))))
        return result


class PatchEncoder(nn.Module):
    """DINOv2 (Oquab and others, 2023), for images of one size.

    It takes the weights that transformers does, and spares the three seconds of importing that.
    """

    summary: Tensor
    places: Tensor

    def __init__(
        self, width: int, heads: int, patch: int, layers: int, cells: tuple[int, int]
    ) -> None:
        super().__init__()
        self.patch, self.cells = patch, cells
        self.embedding = Dense(3 * patch**2, width)
        self.register_buffer("summary", torch.zeros(1, 1, width))
        self.register_buffer("places", torch.zeros(cells[0] * cells[1], width))
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))

    def take(self, weights: Mapping[str, Tensor]) -> None:
        weights = {name.removeprefix("dinov2."): value.float() for name, value in weights.items()}
        first = "embeddings.patch_embeddings.projection"
        self.embedding.take(weights[f"{first}.weight"].flatten(1), weights[f"{first}.bias"])
        places = weights["embeddings.position_embeddings"]
        self.summary.copy_(weights["embeddings.cls_token"] + places[:, :1])
        square = places[:, 1:].mT.unflatten(2, (round((places.shape[1] - 1) ** 0.5), -1))
        self.places.copy_(F.interpolate(square, self.cells, mode="bicubic")[0].flatten(1).T)
        for at, layer in enumerate(self.layers):
            assert isinstance(layer, Layer)
            layer.take(weights, f"encoder.layer.{at}")

    def forward(
        self, images: Float[Tensor, "batch channels height width"]
    ) -> Float[Tensor, "batch rows columns features"]:
        """From grey or colour images in the range 0 to 1, which are `cells` patches in size."""
        return torch.unflatten(self.last_tokens(images)[:, 1:], 1, self.cells)

    def last_tokens(self, images: Tensor) -> Float[Tensor, "batch 1+patches features"]:
        """The summary and then the patches, normalised but without the last norm's gains."""
        tokens = self._tokens(images)
        for layer in self.layers:
            tokens = layer(tokens)
        return _normed(tokens)

    def attention(self, images: Tensor) -> Float[Tensor, "batch rows columns"]:
        """How much the summary token attends to each patch, in the last two layers."""
        tokens, shares = self._tokens(images), []
        for layer in self.layers:
            assert isinstance(layer, Layer)
            queries, keys, _ = layer.asked(tokens)
            fits = queries[:, :, :1] @ keys[:, :, 1:].mT / keys.shape[3] ** 0.5
            shares.append(fits.softmax(3).mean((1, 2)))
            tokens = layer(tokens)
        return torch.unflatten(torch.stack(shares[-2:]).mean(0), 1, self.cells)

    def _tokens(self, images: Tensor) -> Tensor:
        mean, deviation = images.new_tensor([MEAN, DEVIATION])[..., None, None]
        patches = ((images - mean) / deviation).unflatten(3, (-1, self.patch))
        patches = patches.unflatten(2, (-1, self.patch)).permute(0, 2, 4, 1, 3, 5)
        tokens = self.embedding(patches.flatten(3).flatten(1, 2)) + self.places
        return torch.cat([self.summary.expand(tokens.shape[0], -1, -1), tokens], 1)


def _normed(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:], eps=EPSILON)
