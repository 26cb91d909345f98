"""Byte-level BPE as data: a vocabulary, its merges, and how text is prepared for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, starmap

import numpy as np

from .bpe_encoder import BpeEncoder
from .bpe_merging import MAX_MERGES
from .byte_alphabet import ALPHABET, unspell
from .kernel_structs import Int64s
from .model_checks import check_seed, check_vocab
from .model_encoder import Model, by_id
from .pattern_regex import compile_pattern
from .split_patterns import pattern_name

_CHOICES = {"normalizer": (None, "nfc", "nfkc"), "split_digits": (None, "individual", "contiguous")}


@dataclass(frozen=True, eq=False)
class BpeModel(Model):
    vocab: dict[str, int] = field(repr=False)  # spelled in the byte-level alphabet
    merges: Sequence[Sequence[str]] = field(repr=False)  # pairs of tokens, by rank
    pattern: str = "gpt2"  # a name or any regular expression
    normalizer: str | None = None
    add_prefix_space: bool = False
    split_digits: str | None = None
    ignore_merges: bool = False  # a piece that is in the vocabulary is one token, whatever the merges say
    dropout: float = 0.0
    seed: int = 0
    merge_ids: Int64s = field(init=False, repr=False)  # rows of left, right and result

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        check_seed(self.seed)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if not isinstance(self.dropout, int | float) or not 0 <= self.dropout <= 1:
            raise ValueError(f"dropout must be a probability from 0 to 1, not {self.dropout!r}")
        if not isinstance(self.pattern, str):
            raise ValueError(f"the pattern must be a name or a regular expression, not {self.pattern!r}")
        if pattern_name(self.pattern) is None:
            compile_pattern(self.pattern)
        if self.add_prefix_space and pattern_name(self.pattern) != "gpt2":
            raise ValueError("add_prefix_space needs the gpt2 pattern: tokenizer.json can express no other")
        object.__setattr__(self, "merge_ids", _merge_ids(self.vocab, self.merges))

    @property
    def is_random(self) -> bool:
        return self.dropout > 0

    def token_bytes(self) -> list[bytes | None]:
        return by_id(self.vocab, unspell)

    def byte_spellings(self) -> frozenset[str]:
        return frozenset([*ALPHABET, *map("".join, self.merges)])

    def encoder(self, banned: frozenset[int]) -> BpeEncoder:
        return BpeEncoder(self)


def _merge_ids(vocab: dict[str, int], merges: Sequence[Sequence[str]]) -> Int64s:
    if not isinstance(merges, list | tuple) or len(merges) > MAX_MERGES:
        raise ValueError(f"the merges must be a list of at most {MAX_MERGES:,} pairs")
    try:
        results = np.fromiter(map(vocab.__getitem__, starmap(str.__add__, merges)), np.int64)
        sides = np.fromiter(map(vocab.__getitem__, chain.from_iterable(merges)), np.int64).reshape(-1, 2)
        if "" not in vocab or vocab[""] not in sides:
            return np.column_stack([sides, results])
    except (KeyError, TypeError):
        pass
    raise ValueError(next(filter(None, (_fault(vocab, rank, merge) for rank, merge in enumerate(merges)))))


def _fault(vocab: dict[str, int], rank: int, merge: object) -> str | None:
    match merge:
        case [str(left), str(right)] if left and right:
            for token in left, right, left + right:
                if token not in vocab:
                    return f"merge {rank}, {merge!r}, needs {token!r}, which the vocabulary lacks"
            return None
    return f"merge {rank}, {merge!r}, is not a pair of tokens"
