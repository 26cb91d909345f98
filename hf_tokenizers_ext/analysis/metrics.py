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
    """One tokenizer's figures on one body of text, encoded without BOS, EOS or any other template token.

    Rates and shares lie between 0 and 1.
    """

    texts: int
    """The number of texts."""
    bytes: int
    """Their size in UTF-8."""
    words: int
    """The number of words that white space separates."""
    tokens: int
    """The number of tokens."""
    bytes_per_token: float
    """Higher means shorter sequences."""
    tokens_per_word: float
    """It says little for Chinese, Japanese or Thai, which have few spaces."""
    byte_fallback_rate: float
    """The share of tokens that are a byte row, such as `<0xE3>`, or that hold only part of a character."""
    unknown_rate: float
    """The share of unknown tokens. Their text is lost, which flatters `bytes_per_token`."""
    vocabulary_used: float
    """The distinct tokens produced, divided by the size of the vocabulary."""
    renyi_efficiency: float
    """How evenly the tokens are used: 1 if all are equally frequent, and less when a few dominate.

    It is the Rényi entropy of order 2.5 of their frequencies, divided by the log of the vocabulary's size.
    """
    round_trip_failures: int
    """The number of texts that do not decode to exactly themselves."""
    megabytes_per_second: float
    """The speed of one pass of `tokenizer(batch)`. It means little on less than a few megabytes."""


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
    """Encode by the one call that every class offers, so that all are timed alike."""
    return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def probe(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    """`encode` for texts that we made up, without the warning that a vocabulary drops some of their bytes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* have no token in this vocabulary")
        return encode(tokenizer, texts)


def decode(tokenizer: Tokenizer, ids: list[int]) -> str:
    return tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def ratio(numerator: float, denominator: float) -> float:
    """The quotient, or zero for a denominator of zero. A normalizer can leave a text without tokens."""
    return numerator / denominator if denominator else 0.0


def _renyi_entropy(counts: Counter[int]) -> float:
    if len(counts) < 2:
        return 0.0
    total = counts.total()
    return log(sum((count / total) ** RENYI_ORDER for count in counts.values())) / (1 - RENYI_ORDER)
