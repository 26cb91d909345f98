"""Learning merges from counted words with the trainer of the `tokenizers` library."""

import json
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..progress import stage
from ..training_config import TrainingConfig
from .merge_learner import learn_merges
from .merge_table import Merges
from .pair_index import Limits, Words, symbols

MAX_PAIR_COUNT = 2**31 - 1  # The trainer counts pairs in 32 bits.
LINE_LENGTH = 1 << 14


def learn_with_tokenizers(
    config: TrainingConfig, first_tokens: list[str], words: Words
) -> tuple[dict[str, int], Merges]:
    """The vocabulary and the merges. The ids of `words` are code points, of which none is white space.

    `first_tokens` must list every single character of the words, with and without its affixes. The trainer
    would number the missing ones in hash order, and since ids break ties, no two runs would agree.
    """
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers  # Native training does without them.

    _refuse_overflow(words)
    affixes = config.model_dump(
        include={"continuing_subword_prefix", "end_of_word_suffix"}, exclude_none=True
    )
    trainer = trainers.BpeTrainer(
        vocab_size=config.vocab_size,
        min_frequency=config.min_frequency,
        special_tokens=first_tokens,
        max_token_length=config.max_token_length and config.max_token_length + 1,  # Its bound is exclusive.
        show_progress=False,
        **affixes,
    )
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    with stage("Learning merges", config.show_progress):
        tokenizer.train_from_iterator(_repeated(words), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [(left, right) for left, right in model["merges"]]


def _refuse_overflow(words: Words) -> None:
    if np.dot(words.counts.astype(np.float64), np.diff(words.offsets)) <= MAX_PAIR_COUNT:
        return
    alphabet, ids = np.unique(words.ids, return_inverse=True)
    numbered = words._replace(ids=ids.astype(np.int32))
    for *_, count in learn_merges(numbered, symbols(len(alphabet)), 1, Limits()):
        if count > MAX_PAIR_COUNT:
            raise ValueError(
                f"a pair occurs {count:,} times, and backend tokenizers counts only to {MAX_PAIR_COUNT:,}: "
                "use backend native"
            )


def _repeated(words: Words) -> Iterator[str]:
    """Lines in which each word stands as often as it was counted, because the trainer takes only text."""
    text = words.ids.astype("<i4").tobytes().decode("utf-32-le")
    for (start, end), count in zip(pairwise(words.offsets.tolist()), words.counts.tolist(), strict=True):
        per_line = LINE_LENGTH // (end - start) + 1
        for written in range(0, count, per_line):
            yield f"{text[start:end]} " * min(per_line, count - written)
