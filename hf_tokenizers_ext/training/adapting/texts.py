"""The text that a model is adapted on, and the text that it is measured on."""

import re
from collections.abc import Sequence

import numpy as np
from transformers import PreTrainedTokenizerBase

from ...analysis.likelihood import plain_ids, start_id
from ...corpus.reading import Corpus, read_batches
from ...corpus.reading.rows import Batch
from ...corpus.reading.sampling import sample

MEASURED_BYTES = 24_000  # A text is measured three times, which takes minutes on a CPU even at this size.
BYTES_PER_TOKEN = 16  # Few vocabularies reach this, so the sample is seldom too small.
MAX_PASSES = 4  # Rows that see a text more often than this learn it by heart.
MIN_QUOTED = 40  # A measured passage with fewer characters may occur inside other text by chance.

# A passage has at most 2,000 characters, and ends at a line end or a space where it can.
_PASSAGE = re.compile(r".{1,2000}\Z|.{1,1999}\n|.{1,2000}(?= )|.{1,2000}", re.DOTALL)


def measured_sample(name: str, corpus: Corpus) -> list[str]:
    """All of a small corpus, or a sample that is the same in every run."""
    if not (texts := _sample(corpus, MEASURED_BYTES, seed=0)):
        raise ValueError(f"{name} has no text to measure")
    return texts


def split(
    corpus: Corpus, held_out: Corpus | None, train_tokens: int, seed: int
) -> tuple[list[str], list[str]]:
    """Passages to train on, and texts to measure on. No passage is in both, even if the corpus repeats it."""
    passages = _passages(_sample(corpus, BYTES_PER_TOKEN * train_tokens + 10 * MEASURED_BYTES, seed))
    if held_out is not None:
        measured = measured_sample("held_out", held_out)
    else:
        distinct = list(dict.fromkeys(passages))
        if len(distinct) < 2:
            raise ValueError("too little text: it takes two different documents to hold one of them out")
        tenth = np.random.default_rng(seed).permutation(len(distinct))[: max(1, len(distinct) // 10)]
        sizes = np.cumsum([len(distinct[index].encode()) for index in tenth])
        measured = [distinct[index] for index in tenth[sizes <= MEASURED_BYTES]]
    return without(passages, measured), measured


def without(passages: Sequence[str], measured: Sequence[str]) -> list[str]:
    """The passages that neither lie inside the measured texts nor hold a passage of them.

    Equality is not enough, because one file may have as lines what another has as a single document.
    """
    whole = "".join(measured)
    quoted = [each.strip() for each in _passages(measured) if len(each.strip()) >= MIN_QUOTED]
    return [
        each for each in passages if each.strip() not in whole and not any(map(each.__contains__, quoted))
    ]


def training_windows(
    tokenizer: PreTrainedTokenizerBase, passages: Sequence[str], train_tokens: int, width: int, seed: int
) -> np.ndarray:
    """Rows of the start token and `width` more ids, which hold at most `train_tokens` ids in all.

    The passages are shuffled and packed without padding, each after a start token.
    """
    start, chance = start_id(tokenizer), np.random.default_rng(seed)
    stream: list[int] = []
    for _ in range(MAX_PASSES):
        for index in chance.permutation(len(passages)):
            stream += [start, *plain_ids(tokenizer, passages[index])]
            if len(stream) >= train_tokens:
                rows = np.reshape(stream[: train_tokens - train_tokens % width], (-1, width))
                return np.insert(rows, 0, start, axis=1)
    raise ValueError(
        f"too little text: apart from what is held out it has {len(stream) // MAX_PASSES:,} tokens, "
        f"and {MAX_PASSES} passes over it make {len(stream):,}, not {train_tokens:,}; "
        "give more text, or lower --train-tokens (in Python, train_tokens)"
    )


def _sample(corpus: Corpus, max_bytes: int, seed: int) -> list[str]:
    return sample(map(Batch, read_batches(corpus, line_ends=True)), max_bytes, seed).texts.to_pylist()


def _passages(texts: Sequence[str]) -> list[str]:
    return [passage for text in texts for passage in _PASSAGE.findall(text) if passage.strip()]
