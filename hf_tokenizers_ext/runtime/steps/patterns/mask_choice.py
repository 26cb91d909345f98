"""Finding the bit masks that split ASCII as a pattern does: a few probes suggest them, then a proof."""

import string
from functools import cache

from ..step import Cut
from .automaton import STARTS, Automaton, split_alike
from .bit_masks import Masks
from .named import PATTERNS, usual_pattern
from .parser import parse_pattern

_MAX_STATES = 300  # The limit keeps the proof quick. o200k has 115 states.
_ASCII = "".join(map(chr, range(0x80)))
_PROSE = string.ascii_letters + string.punctuation + string.whitespace


def masks_for(automaton: Automaton) -> tuple[str, Masks] | None:
    """The family of masks, and its settings. The family "prose" is cl100k without digits and controls."""

    def splits(before: str, after: str) -> bool:
        return bool(automaton.marks_of(before + after)[len(before)] & STARTS)

    if automaton.looks_behind or automaton.drops_text or automaton.size > _MAX_STATES:
        return None
    by_case, max_digits = splits("a", "B"), 1 if splits("1", "2") else 3
    contractions = not splits("a", "'s") if by_case else splits("'s", "a")
    tail_slashes = by_case and not splits("!\n", "/")
    masks = Masks(
        contractions=contractions, max_digits=max_digits, tail_byte=ord("/" if tail_slashes else "\n")
    )
    model = usual_pattern(by_case, contractions, max_digits, tail_slashes)
    families = {"o200k": _ASCII} if by_case else {"cl100k": _ASCII, "prose": _PROSE}
    if splits("!", "a"):
        model, families = PATTERNS["gpt2"], {"gpt2": _ASCII}
    for family, alphabet in families.items():
        if _ends_words(automaton, alphabet) and split_alike(automaton, _model_automaton(model), alphabet):
            return family, masks
    return None


@cache
def _model_automaton(pattern: str) -> Automaton:
    return Automaton(parse_pattern(pattern))


def _ends_words(automaton: Automaton, alphabet: str) -> bool:
    """Whether the text may be cut at all `word_ends`, which is where masks and automaton take turns."""

    def classes(characters: set[str]) -> set[int]:
        return set(map(automaton.class_of, characters.intersection(alphabet)))

    letters, digits = set(string.ascii_letters), set(string.digits)
    return all(
        automaton.cut(left, right) is Cut.ENDS_PRE_TOKEN
        for run, going_on in ((letters, {*letters, "'"}), (digits, digits))
        for left in classes(run)
        for right in classes(set(alphabet) - going_on)
    )
