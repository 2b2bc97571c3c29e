"""From token ids to a vector for each token: learned, or by a pretrained encoder."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Bool, Int
from torch import Tensor, nn

from partwhole.data.kinds.texts import PADDING, TextKind
from partwhole.errors import SettingError
from partwhole.models.shared.fetching import announce, getting
from partwhole.nn.dense import QuickLinear
from partwhole.nn.frozen import FeatureEncoder, Rows

Ids = Int[Tensor, "batch tokens"]
Mask = Bool[Tensor, "batch tokens"]


class Embeddings(nn.Module):
    def __init__(self, vocabulary: int, width: int, word_dropout: float) -> None:
        super().__init__()
        self.width, self.table = width, nn.Embedding(vocabulary, width)
        self.drop_words = nn.Dropout1d(word_dropout)
        nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, ids: Ids) -> Tensor:
        vectors: Tensor = self.drop_words(self.table(ids.clamp_min(0)))
        return vectors


@contextmanager
def _transformers() -> Iterator[Any]:
    """The library, which takes seconds to import, without its bars and tables of loading."""
    import transformers

    told: Any = transformers.logging
    level, has_bars = told.get_verbosity(), told.is_progress_bar_enabled()
    told.set_verbosity_error()
    told.disable_progress_bar()
    try:
        yield transformers
    finally:
        told.set_verbosity(level)
        if has_bars:
            told.enable_progress_bar()


def for_encoder(texts: TextKind, name: str) -> TextKind:
    """With the encoder's own tokenizer and architecture, so that a run opens without the Hub."""
    with getting(name), _transformers() as library:
        config, tokenizer = (
            loader.from_pretrained(name, trust_remote_code=False)
            for loader in (library.AutoConfig, library.AutoTokenizer)
        )
    if config.is_encoder_decoder or not hasattr(tokenizer, "backend_tokenizer"):
        raise SettingError(f"{name} is not a text encoder with a fast tokenizer, such as a BERT.")
    most = min(
        texts.length,
        tokenizer.model_max_length,
        getattr(config, "max_position_embeddings", texts.length),
    )
    described = json.loads(config.to_json_string(use_diff=False))
    return replace(
        texts,
        length=most,
        tokenizer=tokenizer.backend_tokenizer.to_str(),
        encoder=_plain(described),
    )


def _plain(architecture: dict[str, Any]) -> dict[str, Any]:
    """Without the entries that name paths, or code to fetch."""
    named = ("_", "auto_map", "attn_implementation", "experts_implementation", "quantization")
    return {key: value for key, value in architecture.items() if not key.startswith(named)}


def spans_of(mask: Mask, most: int) -> Int[Tensor, "batch tokens"]:
    """Each token's place among at most so many equal spans of its own text."""
    counts = mask.sum(1, keepdim=True).clamp_min(most)
    return torch.arange(mask.shape[1], device=mask.device) * most // counts


class PretrainedEncoder(FeatureEncoder):
    """With `spans`, a row is the mean of a span's tokens over all the layers. The last layer alone
    has lost much of the wording. Without, it is one token's last state."""

    def __init__(self, texts: TextKind, spans: int | None, *, is_frozen: bool) -> None:
        assert texts.encoder is not None
        with _transformers() as library:
            config = library.AutoConfig.for_model(**_plain(texts.encoder))
            network = library.AutoModel.from_config(
                config, attn_implementation="eager", trust_remote_code=False, dtype=torch.float32
            )
        super().__init__(spans or texts.length, config.hidden_size, is_frozen=is_frozen)
        self.network, self.spans = network.requires_grad_(not is_frozen), spans
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = QuickLinear

    def fetch(self, name: str) -> None:
        with getting(name), _transformers() as library:
            announce(name)
            trained = library.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True
            )
        self.network.load_state_dict(trained.state_dict())

    def encode(self, inputs: Ids) -> Rows:
        mask = inputs != PADDING
        given = {"input_ids": inputs.clamp_min(0), "attention_mask": mask.long()}
        if self.spans is None:
            return torch.mul(self.network(**given).last_hidden_state, mask[..., None])
        layers = self.network(**given, output_hidden_states=True).hidden_states[1:]
        places = torch.arange(inputs.shape[1], device=inputs.device)[: self.spans, None]
        members = ((spans_of(mask, self.spans)[:, None] == places) & mask[:, None]).float()
        shares = members / (members.sum(2, keepdim=True).clamp_min(1) * len(layers))
        return torch.matmul(shares, sum(layers[1:], layers[0]))

    def usual_rows(self, examples: Callable[[], Tensor]) -> float:
        return float((examples() != PADDING).sum(1).clamp(max=self.rows).float().mean())

    def unpadded(self, rows: Tensor) -> Tensor:
        return rows[: max(int(rows.any(1).sum()), 1)]

    def summary(self, features: Rows) -> Tensor:
        return features.sum(1) / (features != 0).any(2).sum(1, keepdim=True).clamp_min(1)
