"""Which pattern and vocabulary size suit a corpus, measured on the sample that `check_corpus` drew."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import regex

from ..corpus.check import CorpusReport
from ..corpus.reading.rows import TEXT, Batch, byte_lengths
from ..runtime.api.tokenizer import PipelineTokenizer
from .algorithms import ALGORITHMS
from .changing.pruning import cut_bpe
from .learning.trainer import count_pieces, train_from_counts
from .training_config import DEFAULT_PATTERN, TrainingConfig

SIZES = tuple(1000 << doubling for doubling in range(9))
WORTHWHILE_GAIN = 0.05  # A larger vocabulary must raise the bytes per token by this share.
MIN_SAMPLE_BYTES = 20_000
HELD_OUT_ONE_IN = 10
PASSAGE_CHARACTERS = 2000
COMMON_MARKS = 0.01  # Marks are common if there are this many for each letter.


@dataclass(frozen=True)
class Recommendation:
    """The settings that `recommend` advises for one algorithm, and the figures behind them."""

    algorithm: str
    """The algorithm's name in a recipe."""
    vocab_size: int
    """The smallest size tried at which doubling gains under 5%, or else the largest that was reached."""
    curve: dict[int, float]
    """For each vocabulary size that was tried, the bytes per token on held-out text."""
    limited_by_sample: bool
    """Whether the sample could fill no larger vocabulary, so that the whole corpus may deserve one."""
    pattern: str | None = None
    """The split pattern to use, for BPE only."""
    pattern_reason: str | None = None
    """Why that pattern suits the corpus."""


def recommend(report: CorpusReport, algorithms: Sequence[str] = tuple(ALGORITHMS)) -> list[Recommendation]:
    """One `Recommendation` for each of `algorithms`, from the report that `check_corpus` made of a corpus.

    It trains on nine tenths of the report's sample, at sizes that double from 1,000 to 256,000, and advises
    the smallest size at which doubling gains under 5% in bytes per token on the rest. That measures
    compression only, and not how well a model learns.

    Raises `ValueError` for a corpus of word counts, and for a sample of under 20,000 bytes of varied text.
    """
    if report.has_word_counts:
        raise ValueError("a recommendation needs running text, not word counts")
    learned, held_out = _hold_out(report.sample)
    if report.sample_bytes < MIN_SAMPLE_BYTES or not len(learned.texts) or not len(held_out.texts):
        raise ValueError(f"a recommendation needs at least {MIN_SAMPLE_BYTES:,} bytes of varied text")
    recommendations = []
    for algorithm in algorithms:
        config = TrainingConfig.from_dict({"algorithm": algorithm, "show_progress": False})
        pattern, reason = _choose_pattern(report.sample) if config.traits.is_byte_level else (None, None)
        if pattern:
            config = config.replace(pattern=pattern)
        sizes = _sizes_to_try(config, report)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Running out of text is expected here.
            size, curve, limited = _climb(_tokenizers(config, sizes, learned), held_out)
        recommendations.append(Recommendation(algorithm, size, curve, limited, pattern, reason))
    return recommendations


def _sizes_to_try(config: TrainingConfig, report: CorpusReport) -> list[int]:
    if config.can_be_cut:
        return list(SIZES)
    # Each size costs a training run, so sizes that are far too small for the sample are passed over.
    least = min(report.distinct_words // 16, 8000)
    if not config.traits.has_bytes:
        # Without room for each character in both its forms, WordPiece would gain by making words unknown.
        least = max(least, 2 * report.distinct_characters + len(config.special_tokens))
    return [size for size in SIZES if size >= least] or [least]


def _choose_pattern(sample: Batch) -> tuple[str, str]:
    text = "".join(sample.texts.to_pylist())
    marks, letters = (len(regex.sub(rf"\P{{{category}}}+", "", text)) for category in "ML")
    if marks > COMMON_MARKS * letters:
        share = marks / (marks + letters)
        return (
            DEFAULT_PATTERN,
            f"{share:.0%} of the letters are combining marks, at which gpt2 and cl100k cut words",
        )
    return "cl100k", "combining marks are rare, and its digits in threes take fewer tokens than single ones"


def _hold_out(sample: Batch) -> tuple[Batch, Batch]:
    """The text to learn from, and the text to measure on. Equal passages all go to one side."""
    counts = [1] * len(sample.texts) if sample.counts is None else sample.counts
    sides: tuple[list[tuple[str, int]], ...] = ([], [])
    for text, count in zip(sample.texts.to_pylist(), counts, strict=True):
        for start in range(0, len(text), PASSAGE_CHARACTERS):
            passage = text[start : start + PASSAGE_CHARACTERS]
            sides[zlib.crc32(passage.encode()) % HELD_OUT_ONE_IN == 0].append((passage, count))
    learned, held_out = (
        Batch(pa.array([text for text, _ in side], TEXT), np.array([count for _, count in side], np.int64))
        for side in sides
    )
    return learned, held_out


def _tokenizers(
    config: TrainingConfig, sizes: list[int], texts: Batch
) -> Iterator[tuple[int, PipelineTokenizer]]:
    counts = count_pieces(config, texts)
    if config.can_be_cut:
        largest = train_from_counts(config.replace(vocab_size=sizes[-1]), counts)
        return ((size, cut_bpe(largest, size) if size < len(largest) else largest) for size in sizes)
    return ((size, train_from_counts(config.replace(vocab_size=size), counts)) for size in sizes)


def _climb(
    tokenizers: Iterator[tuple[int, PipelineTokenizer]], held_out: Batch
) -> tuple[int, dict[int, float], bool]:
    """Measure ever larger tokenizers while they gain. Gives the size, the curve and `limited_by_sample`."""
    curve: dict[int, float] = {}
    best = 0
    for size, tokenizer in tokenizers:
        _, offsets = tokenizer.encode_flat(held_out.texts)
        text_bytes, tokens = (
            np.average(lengths, weights=held_out.counts)
            for lengths in (byte_lengths(held_out.texts), np.diff(offsets))
        )
        curve[len(tokenizer)] = float(text_bytes / max(tokens, 1))
        is_short = len(tokenizer) < size
        if best and curve[len(tokenizer)] < curve[best] * (1 + WORTHWHILE_GAIN):
            return best, curve, is_short
        best = len(tokenizer)
        if is_short:
            return best, curve, True
    return best, curve, False
