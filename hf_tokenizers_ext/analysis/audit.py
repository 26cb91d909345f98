"""Find the tokens that no text produces.

A token can be lost to the normalizer, the split pattern, the merge order, a better segmentation, or UTF-8
itself. Reasoning about each would tie the audit to one implementation, so it experiments instead: it
encodes the token's own text, alone and between neighbors, and keeps the tokens that never come out.
"""

import random
import unicodedata
from collections.abc import Iterable
from itertools import chain

from .metrics import probe
from .vocabulary import Tokenizer, Vocabulary, is_whole_text, without_sampling

# Each class that split patterns tell apart has one character here, rare enough to merge with nothing.
_RARE_NEIGHBORS = ("𐐨", "𐐀", "𐒠", "\ue123", "\x1c", "\u2003")
_COMMON_NEIGHBORS = (" ", "\n", "a", "0", ".")
_CONTINUATION_BYTES = range(0x80, 0xC0)
_LEAD_BYTES = range(0xC2, 0xF5)
# Most partial characters come out at the first completion; only the rest are given more tries.
_COMPLETIONS_BY_ROUND = (4, 64, 2048)
_PROBES_PER_CALL = 10_000


def unreachable_ids(tokenizer: Tokenizer, vocabulary: Vocabulary, seen: Iterable[int] = ()) -> list[int]:
    """Ids that no probe produces, apart from added tokens, the unknown token and those already `seen`."""
    tokenizer = without_sampling(tokenizer)
    contents = vocabulary.contents
    missing = contents.keys() - vocabulary.added_ids - {vocabulary.unknown_id} - set(seen)
    whole = {index for index in missing if is_whole_text(contents[index])}

    def try_out(texts: list[str]) -> None:
        for start in range(0, len(texts), _PROBES_PER_CALL):
            rows = probe(tokenizer, texts[start : start + _PROBES_PER_CALL])
            missing.difference_update(chain.from_iterable(rows))

    for before, after in _contexts(vocabulary):
        try_out([before + contents[index].decode() + after for index in missing & whole])

    generator = random.Random(0)
    for attempts in _COMPLETIONS_BY_ROUND:
        for index in sorted(missing - whole):
            if index in missing:
                try_out(sorted({_complete(contents[index], generator) for _ in range(attempts)}))
    return sorted(missing)


def _contexts(vocabulary: Vocabulary) -> list[tuple[str, str]]:
    """The texts to put before and after a token."""
    # A WordPiece continuation needs a known start of a word, so each Unicode category supplies one.
    known = {unicodedata.category(piece): piece for piece in vocabulary.pieces.values() if len(piece) == 1}
    word_starts = [piece for category, piece in known.items() if category[0] in "LN"]
    neighbors = [*word_starts, *_RARE_NEIGHBORS, *_COMMON_NEIGHBORS]
    return [
        ("", ""),
        *((neighbor, "") for neighbor in neighbors),
        *(("", neighbor) for neighbor in neighbors),
        *((neighbor, neighbor) for neighbor in neighbors),
    ]


def _complete(content: bytes, generator: random.Random) -> str:
    """Finish at random the characters that `content` cuts; empty if this attempt is not UTF-8."""
    if content[0] in _CONTINUATION_BYTES:
        head = [
            generator.choice(_LEAD_BYTES),
            *generator.choices(_CONTINUATION_BYTES, k=generator.randrange(3)),
        ]
        content = bytes(head) + content
    for _ in range(4):
        if is_whole_text(content):
            return content.decode()
        content += bytes([generator.choice(_CONTINUATION_BYTES)])
    return ""
