"""Texts as tokens, from a vocabulary that is learned or that comes with an encoder."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch import Tensor

from partwhole.data.cache import read_each
from partwhole.data.collection import Array, Collection, Item, Known, text_content
from partwhole.data.file_names import ABOUT, TEXT_FILES, is_a_text
from partwhole.data.kinds.base import Claim, Disturbance, Kind, Survey
from partwhole.data.kinds.exporting import Example, Interface
from partwhole.data.leakage.alignment import fisher
from partwhole.data.leakage.families import Likeness
from partwhole.data.leakage.signatures import Signatures, key_of
from partwhole.data.readers.delimited import read_text
from partwhole.data.readers.images import has_pictures, holds_image
from partwhole.data.readers.points import read_points
from partwhole.errors import leave_out, log
from partwhole.settings import DataSettings

PADDING, UNKNOWN = -1, "[UNK]"
MOST_TOKENS, LARGEST_VOCABULARY = 512, 30_000
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]"
PUNCTUATION = str.maketrans("", "", ".,!?;:\"'`‘’“”«»。、")
CHARACTERS_PER_TOKEN = 50
"""So many characters are read for each token that is kept, which bounds the work on a huge text."""


def _without_tokens(ids: Tensor, share: float) -> Tensor:
    """The first token always stays."""
    gone = (torch.rand(ids.shape).to(ids.device) < share) | (ids == PADDING)
    gone[:, 0] = False
    return ids.masked_fill(gone, PADDING).gather(1, gone.byte().argsort(stable=True))


def _without_suffixes(files: Sequence[Path]) -> list[Path]:
    """Mail and news are kept so, and so is DICOM."""
    bare = [path for path in files if not path.suffix.strip(".0123456789")]
    return [] if any(map(holds_image, bare[:: len(bare) // 8 + 1])) else bare


DISTURBANCES = {
    "missing tokens": Disturbance(_without_tokens, "share missing", (0, 0.1, 0.25, 0.5))
}


@dataclass(frozen=True)
class TextKind(Kind):
    """A text becomes the ids of its first `length` tokens. `PADDING` fills out shorter ones."""

    noun = "texts"
    suffixes = TEXT_FILES
    columns = ("text", "path")
    options = ("length",)
    usual_balance = "none"  # A rare class would take every text whose telling words are unknown.
    disturbances = DISTURBANCES
    from_string = staticmethod(text_content)

    length: int
    tokenizer: str
    """In the JSON of the `tokenizers` library."""
    encoder: dict[str, Any] | None = None
    """The architecture of the pretrained encoder that the tokens are for, if there is one."""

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
    def claim_files(cls, files: Sequence[Path]) -> int:
        """Beside pictures they are only about the data, and rows of numbers are points."""
        own = [*filter(cls.holds_item, files)] or _without_suffixes(files)
        if 2 * len(own) <= len(files) or has_pictures(files):
            return 0
        try:
            read_points(own[len(own) // 2], "xyz")
        except (OSError, ValueError):
            return len(own)
        return 0

    @classmethod
    def claim_arrays(cls, arrays: Sequence[Array]) -> Claim:
        return Claim.LIKELY if arrays[0].dtype.kind == "U" else Claim.NONE

    @classmethod
    def own_files(cls, files: list[Path], root: Path, settings: DataSettings) -> list[Path]:
        if 2 * len(bare := _without_suffixes(files)) <= len(files):
            return super().own_files(files, root, settings)
        leave_out(
            sorted(map(str, {*files} - {*bare})), "files of types that this model does not read:"
        )
        return [path for path in bare if not cls.is_about_the_data(path, root)] or bare

    @staticmethod
    def is_about_the_data(path: Path, root: Path) -> bool:
        return path.parent == root and bool(ABOUT.match(path.name))

    @classmethod
    def opened(
        cls, collection: Collection, settings: DataSettings, known: Known | None
    ) -> Collection:
        """Each file is replaced by its text."""
        items = [
            item._replace(content=text_content(read_text(item.content, settings.encoding)))
            if isinstance(item.content, Path)
            else item
            for item in collection.items
        ]
        return replace(collection, items=items)

    def content(self, value: Any) -> Path | Array:
        is_text = isinstance(value, str) and is_a_text(value)
        return text_content(value) if is_text else super().content(value)

    @classmethod
    def survey(cls, collection: Collection, settings: DataSettings) -> "TextSurvey":
        return TextSurvey(collection, settings, _texts(collection), settings.length or MOST_TOKENS)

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

    def shown(self, items: Sequence[Item], inputs: Tensor) -> list[str]:
        return [str(item.content) for item in items]

    def exported(self) -> Interface:
        shipped = self.standalone_tokenizer()
        tokenizer = Tokenizer.from_str(shipped)
        words = sorted(tokenizer.get_vocab())

        def example(count: int) -> Example:
            """Of several lengths. The last is longer than the model reads."""
            lengths = [*range(3, count + 2), self.length + 3 if count > 1 else 3]
            picks = (torch.randint(len(words), (length,)).tolist() for length in lengths)
            texts = [" ".join(["A", *(words[at] for at in own), "cafe\u0301\r\n"]) for own in picks]
            rows = [torch.tensor(each.ids) for each in tokenizer.encode_batch(texts)]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)
            return Example(ids, [*map(text_content, texts)])

        return Interface(
            f"[batch, tokens] of int64: the ids from the tokenizer in the file's preprocessing, "
            f"which gives at most {self.length}, padded with {PADDING}",
            lambda given: given,
            example,
            {0: "batch", 1: "tokens"},
            {"tokenizer": shipped},
        )

    def pieces(self, item: Item) -> list[str]:
        """The text as it was written, cut where each token ends."""
        (encoded,) = self._encoded([text := str(item.content)])
        ends = np.maximum.accumulate([0, *(end for _, end in encoded.offsets)]).tolist()
        return [text[start:end] for start, end in pairwise(ends)] or [text]


def _texts(collection: Collection) -> list[str]:
    return read_each(collection, _text)


def _text(content: Array) -> str:
    if content.dtype.kind != "U":
        raise ValueError("is not a text")
    if not (text := str(content)):
        raise ValueError("is empty")
    return text.encode(errors="replace").decode()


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


@dataclass
class TextSurvey(Survey):
    texts: list[str]
    length: int

    @cached_property
    def signatures(self) -> Signatures:
        return Signatures(np.array([key_of(_plain(t).encode()) for t in self.texts], np.uint64))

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

    def fitted(self, train: Sequence[int]) -> TextKind:
        most = CHARACTERS_PER_TOKEN * self.length
        return TextKind(self.length, learned_tokenizer([self.texts[at][:most] for at in train]))
