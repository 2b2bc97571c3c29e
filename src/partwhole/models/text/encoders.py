"""From token ids to a vector for each token: learned, or by a pretrained encoder."""

import json
from dataclasses import replace
from typing import Any

import torch
from jaxtyping import Bool, Int
from torch import Tensor, nn

from partwhole.data.kinds.texts import TextKind
from partwhole.errors import SettingError
from partwhole.extras import require_extra

Ids = Int[Tensor, "batch tokens"]
Mask = Bool[Tensor, "batch tokens"]


class Embeddings(nn.Module):
    def __init__(self, vocabulary: int, width: int, word_dropout: float) -> None:
        super().__init__()
        self.width, self.table = width, nn.Embedding(vocabulary, width)
        self.drop_words = nn.Dropout1d(word_dropout)
        nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, ids: Ids, mask: Mask) -> Tensor:
        vectors: Tensor = self.drop_words(self.table(ids))
        return vectors


def _transformers() -> Any:
    return require_extra("transformers", "text", "A pretrained text encoder")


def _from_hub(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"Cannot get the encoder {name}: {str(error).splitlines()[0]}\n"
            "Give a name on the Hugging Face Hub, or a folder, that has safetensors weights."
        ) from error


def for_encoder(texts: TextKind, name: str) -> TextKind:
    """With the encoder's own tokenizer and architecture, so that a run opens without the Hub."""
    library = _transformers()
    config, tokenizer = (
        _from_hub(loader, name) for loader in (library.AutoConfig, library.AutoTokenizer)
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


class PretrainedEncoder(nn.Module):
    def __init__(self, architecture: dict[str, Any]) -> None:
        super().__init__()
        library = _transformers()
        config = library.AutoConfig.for_model(**_plain(architecture))
        self.network = library.AutoModel.from_config(
            config, attn_implementation="eager", trust_remote_code=False, dtype=torch.float32
        )
        self.width = config.hidden_size

    def fetch(self, name: str) -> None:
        trained = _from_hub(_transformers().AutoModel, name, use_safetensors=True)
        self.network.load_state_dict(trained.state_dict())

    def forward(self, ids: Ids, mask: Mask) -> Tensor:
        states: Tensor = self.network(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return states
