"""Choosing the characters that get a piece in a unigram vocabulary. The others are spelled in bytes."""

from itertools import accumulate, islice

from ..training_config import TrainingConfig

COVERAGE = 0.9999  # The alphabet should cover this share of the text.


def choose_alphabet(config: TrainingConfig, ranked: dict[str, int], room: int) -> dict[str, int]:
    """The first of the `ranked` characters, with their counts. `room` is how many pieces may be learned."""
    enough = COVERAGE * sum(ranked.values())
    covering = 1 + sum(covered < enough for covered in accumulate(ranked.values()))
    automatic = max(min(covering, room // 2), len(set(config.initial_alphabet)))
    if (size := min(config.limit_alphabet or automatic, len(ranked))) > room:
        raise ValueError(f"an alphabet of {size:,} needs a vocab_size of {config.vocab_size - room + size:,}")
    return dict(islice(ranked.items(), size))
