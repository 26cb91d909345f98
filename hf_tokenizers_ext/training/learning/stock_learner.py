"""Learn merges with the `tokenizers` library, from counted words."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from ..pre_token_table import PreTokenTable
from ..progress import stage
from ..training_config import TrainingConfig
from .merge_learner import learn_merges
from .pair_index import Limits, Words, symbols

MAX_PAIR_COUNT = 2**31 - 1  # its trainer counts pairs in 32 bits
LINE_LENGTH = 1 << 14


def learn_with_tokenizers(
    config: TrainingConfig, first_tokens: list[str], words: Iterable[tuple[str, int]]
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Return the vocabulary and the merges. `words` hold no white space.

    `first_tokens` must list every single character of the words, with and without its affixes. The trainer
    would number the missing ones in hash order, and since ids break ties, no two runs would agree.
    """
    affixes = config.model_dump(
        include={"continuing_subword_prefix", "end_of_word_suffix"}, exclude_none=True
    )
    trainer = trainers.BpeTrainer(
        vocab_size=config.vocab_size,
        min_frequency=config.min_frequency,
        special_tokens=first_tokens,
        max_token_length=config.max_token_length and config.max_token_length + 1,  # its bound is exclusive
        show_progress=False,
        **affixes,
    )
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    with stage("Learning merges", config.show_progress):
        tokenizer.train_from_iterator(_repeated(words), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [(left, right) for left, right in model["merges"]]


def refuse_overflow(words: PreTokenTable) -> None:
    if np.dot(words.counts.astype(np.float64), np.diff(words.offsets)) <= MAX_PAIR_COUNT:
        return
    in_bytes = Words(words.text.astype(np.int32), words.offsets, words.counts)
    for *_, count in learn_merges(in_bytes, symbols(256), 1, Limits()):
        if count > MAX_PAIR_COUNT:
            raise ValueError(
                f"a pair occurs {count:,} times, and backend tokenizers counts only to {MAX_PAIR_COUNT:,}: "
                "use less text or sample_bytes, or for plain bpe, backend native"
            )


def _repeated(words: Iterable[tuple[str, int]]) -> Iterator[str]:
    """The trainer takes text, not counts, so say each word as often as it was counted."""
    for word, count in words:
        per_line = LINE_LENGTH // len(word) + 1
        for said in range(0, count, per_line):
            yield f"{word} " * min(per_line, count - said)
