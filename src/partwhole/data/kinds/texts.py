"""Texts as tokens, from a vocabulary that is learned or that comes with an encoder."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch import Tensor

from partwhole.data.collection import Array, Collection, Item
from partwhole.data.leakage.alignment import fisher
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.signatures import Signatures, key_of
from partwhole.data.source import Preprocessing
from partwhole.errors import Unreadable
from partwhole.settings import DataSettings

log = logging.getLogger("partwhole")

PADDING, UNKNOWN = -1, "[UNK]"
MOST_TOKENS, LARGEST_VOCABULARY = 512, 30_000
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]"
PUNCTUATION = str.maketrans("", "", ".,!?;:\"'`‘’“”«»。、")
CHARACTERS_PER_TOKEN = 50
"""So many characters are read for each token that is kept, which bounds the work on a huge text."""


@dataclass(frozen=True)
class TextFormat(Preprocessing):
    """A text becomes the ids of its first `length` tokens. `PADDING` fills out shorter ones."""

    noun = "texts"
    suffixes = frozenset({".txt", ".text", ".md"})
    options = ("length",)

    length: int
    tokenizer: str
    """In the JSON of the `tokenizers` library."""
    encoder: dict[str, Any] | None = None
    """The architecture of the pretrained encoder that the tokens are for, if there is one."""
    multi_label: bool = False

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.length)
        return tokenizer

    def standalone_tokenizer(self) -> str:
        """As JSON, one that by itself takes a raw text to the ids that the model gets."""
        tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
        own = tokenizer.normalizer
        steps = [normalizers.NFC(), normalizers.Replace("\r\n", "\n"), normalizers.Strip()]
        tokenizer.normalizer = normalizers.Sequence([*steps, *[own] * (own is not None)])
        return str(tokenizer.to_str())

    @property
    def vocabulary(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    @property
    def item_bytes(self) -> int:
        """Of the longest text once it is embedded, which keeps the batches of inference small."""
        return 512 * self.length

    def __str__(self) -> str:
        return f"texts in a vocabulary of {self.vocabulary:,}"

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "TextSurvey":
        return TextSurvey(_texts(collection), settings.length or MOST_TOKENS)

    def is_one_item(self, shape: Sequence[int]) -> bool:
        return len(shape) == 0

    def _encoded(self, texts: list[str]) -> list[Encoding]:
        most = CHARACTERS_PER_TOKEN * self.length
        return list(self._tokenizer.encode_batch([text[:most] for text in texts]))

    def load(self, collection: Collection) -> Tensor:
        texts, rows, cut = _texts(collection), [], 0
        for start in range(0, len(texts), 1000):
            encoded = self._encoded(texts[start : start + 1000])
            rows += [torch.tensor(each.ids or [0], dtype=torch.int32) for each in encoded]
            cut += sum(bool(each.overflowing) for each in encoded)
        if cut:
            log.warning("%s texts are read only as far as token %d.", f"{cut:,}", self.length)
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)

    def unpack(self, rows: Tensor) -> Tensor:
        return rows[:, : max(int((rows != PADDING).any(0).sum()), 1)].long()

    def pieces(self, item: Item) -> list[str]:
        """The text as it was written, cut where each token ends."""
        (encoded,) = self._encoded([text := str(item.content)])
        ends = np.maximum.accumulate([0, *(end for _, end in encoded.offsets)]).tolist()
        return [text[start:end] for start, end in pairwise(ends)] or [text]


def _texts(collection: Collection) -> list[str]:
    texts, problems = [], {}
    for item in collection.items:
        if not isinstance(item.content, np.ndarray) or item.content.dtype.kind != "U":
            problems[item.name] = "is not a text"
        elif not (text := str(item.content)):
            problems[item.name] = "is empty"
        else:
            texts.append(text.encode(errors="replace").decode())
    if problems:
        raise Unreadable(collection.name, problems)
    return texts


def _plain(text: str) -> str:
    """Without case and spacing, and without punctuation where there are words enough to tell by."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    joined = "".join(words)
    return (joined.translate(PUNCTUATION) if len(words) > 3 else joined) or joined


def learned_tokenizer(texts: Sequence[str]) -> str:
    """The lower-cased words that are seen twice. In a script without spaces, each letter is one."""
    tokenizer = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    letters = pre_tokenizers.Split(Regex(UNSPACED), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([letters, pre_tokenizers.Whitespace()])
    trainer = trainers.WordLevelTrainer(
        vocab_size=LARGEST_VOCABULARY,
        min_frequency=2,
        special_tokens=[UNKNOWN],
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return str(tokenizer.to_str())


@dataclass(frozen=True)
class TextSurvey:
    texts: list[str]
    length: int

    @cached_property
    def signatures(self) -> Signatures:
        return Signatures(np.array([key_of(_plain(t).encode()) for t in self.texts], np.uint64))

    def copies(self) -> Array:
        return self.signatures.same()

    def likenesses(self) -> list[Likeness]:
        """The cosine between two sets of words."""

        @lru_cache(4096)
        def words(at: int) -> set[str]:
            return set(self.texts[at][:20_000].casefold().split())

        def measure(a: Array, b: Array) -> Array:
            pairs = zip(map(words, a.tolist()), map(words, b.tolist()), strict=True)
            return fisher(np.array([len(x & y) / (len(x) * len(y)) ** 0.5 for x, y in pairs]))

        return [Likeness(measure, is_costly=True)]

    def facts(self) -> dict[str, str]:
        least, middle, most = np.quantile([len(text) for text in self.texts], [0, 0.5, 1])
        return {"sizes": f"{least:,.0f} to {most:,.0f} characters, typically {middle:,.0f}"}

    def preprocessing(self, train: Sequence[int]) -> TextFormat:
        most = CHARACTERS_PER_TOKEN * self.length
        return TextFormat(self.length, learned_tokenizer([self.texts[at][:most] for at in train]))
