"""Count what a tokenizer makes of some text, and turn the counts into figures."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from math import log
from time import perf_counter

from .vocabulary import Tokenizer, Vocabulary

RENYI_ORDER = 2.5


@dataclass(frozen=True)
class Metrics:
    """One tokenizer's figures on one body of text. Rates and shares lie between 0 and 1."""

    texts: int
    bytes: int
    words: int
    tokens: int
    bytes_per_token: float
    tokens_per_word: float
    byte_fallback_rate: float
    unknown_rate: float
    vocabulary_used: float
    renyi_efficiency: float
    round_trip_failures: int
    megabytes_per_second: float


@dataclass
class Tally:
    """Running sums, whose size depends on the vocabulary and not on the length of the text."""

    texts: int = 0
    bytes: int = 0
    words: int = 0
    round_trip_failures: int = 0
    seconds: float = 0.0
    counts: Counter[int] = field(default_factory=Counter)

    def count(self, tokenizer: Tokenizer, texts: list[str]) -> None:
        started = perf_counter()
        rows = encode(tokenizer, texts)
        self.seconds += perf_counter() - started
        self.texts += len(texts)
        self.bytes += sum(len(text.encode()) for text in texts)
        self.words += sum(len(text.split()) for text in texts)
        self.round_trip_failures += sum(
            decode(tokenizer, row) != text for row, text in zip(rows, texts, strict=True)
        )
        self.counts.update(chain.from_iterable(rows))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def metrics(self, vocabulary: Vocabulary) -> Metrics:
        tokens = self.counts.total()
        unknown = 0 if vocabulary.unknown_id is None else self.counts[vocabulary.unknown_id]
        return Metrics(
            texts=self.texts,
            bytes=self.bytes,
            words=self.words,
            tokens=tokens,
            bytes_per_token=ratio(self.bytes, tokens),
            tokens_per_word=ratio(tokens, self.words),
            byte_fallback_rate=ratio(sum(self.counts[index] for index in vocabulary.fallback_ids), tokens),
            unknown_rate=ratio(unknown, tokens),
            vocabulary_used=ratio(len(self.counts), len(vocabulary)),
            renyi_efficiency=ratio(_renyi_entropy(self.counts), log(len(vocabulary))),
            round_trip_failures=self.round_trip_failures,
            megabytes_per_second=ratio(self.bytes / 1e6, self.seconds),
        )


def encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    """The one call that every class offers, so that all are timed alike."""
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def probe(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    """`encode` for texts of our own. What a vocabulary drops of those is no news about the user's text."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* have no token in this vocabulary")
        return encode(tokenizer, texts)


def decode(tokenizer: Tokenizer, ids: list[int]) -> str:
    return tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def ratio(numerator: float, denominator: float) -> float:
    """Zero where there is nothing to divide by: a normaliser can leave a text without tokens."""
    return numerator / denominator if denominator else 0.0


def _renyi_entropy(counts: Counter[int]) -> float:
    if len(counts) < 2:
        return 0.0
    total = counts.total()
    return log(sum((count / total) ** RENYI_ORDER for count in counts.values())) / (1 - RENYI_ORDER)
