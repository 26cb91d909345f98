"""Checking a conversion: the same lines through our tokenizer and through the other library."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..runtime.api.tokenizer import PipelineTokenizer
from .contents import Contents

Encode = Callable[[list[str]], list[list[int]]]

_STITCHED_LINES = 1000
_TOKENS_PER_LINE = 12
AWKWARD_LINES = (
    "The ferry left at 7:45, and we'd missed it; THEY'RE sure it won't wait.",
    "Invoice  20481632 comes to $1,234,567.89 (3½ % of 10²).",
    "def area(radius):\n\treturn 3.14159 * radius ** 2  # camelCase, snake_case\r\n\r\n",
    " one  two    four        eight ",
    "a line that ends in white space \n ",
    "https://example.org/a/b?c=d&e=f#g ---- ==== ....",
    "Crème brûlée, cre\u0300me bru\u0302le\u0301e, Straße, İstanbul, ﬁnal, ＡＢＣ",
    "ガスとカスは別の言葉です。今天下雨了。오늘은 맑아요.",
    "Паром ушёл. Το πλοίο έφυγε. غادرت السفينة. הספינה יצאה.",
    "नाव चली गई। เรือออกไปแล้ว",
    "🙂 👩‍🔬 🇯🇵 \u00a0\u200b\u3000 𠮷",
    "<0x41> aaaaaaa",
    "",
)


@dataclass(frozen=True)
class Counterpart:
    """The other library of a conversion, and what is known of how its ids can differ.

    `open` is deferred, because `load` alone never needs the library. `caveats` stop a conversion by
    themselves. `doubts` concern rare texts, and stop it only if a line differs; `probes` are lines to try.
    """

    library: str
    open: Callable[[], Encode]
    caveats: Sequence[str] = ()
    applies_template: bool = False  # Its ids include BOS, EOS and the like.
    reads_special_tokens: bool = True  # It finds special tokens in a text.
    doubts: Sequence[str] = ()
    probes: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    """The result of encoding the same lines with our tokenizer and another library. `str` sums it up."""

    library: str
    """The other side of the check."""
    lines: int
    """How many lines were encoded."""
    differing: int
    """How many lines got other ids."""
    example: str | None
    """The shortest line that differs, or None."""
    caveats: tuple[str, ...]
    """The known reasons why ids can differ."""

    def __str__(self) -> str:
        if not self.differing:
            return f"ids equal those of {self.library} on all {self.lines:,} lines"
        return (
            f"ids differ from those of {self.library} on {self.differing:,} of {self.lines:,} lines "
            f"({self.differing / self.lines:.2%}), such as {self.example!r:.80}"
        )


def compare(tokenizer: PipelineTokenizer, other: Counterpart, batches: Iterable[list[str]]) -> Comparison:
    if tokenizer.model.is_random:
        tokenizer = tokenizer.with_model(tokenizer.model.without_sampling())
    encode = other.open()
    lines = differing = 0
    example = None
    for texts in batches:
        ids, offsets = tokenizer.encode_flat(
            texts,
            add_special_tokens=other.applies_template,
            split_special_tokens=not other.reads_special_tokens,
        )
        for text, start, end, theirs in zip(texts, offsets[:-1], offsets[1:], encode(texts), strict=True):
            if ids[start:end].tolist() != theirs:
                differing += 1
                example = text if example is None else min(example, text, key=len)
        lines += len(texts)
    if not lines:
        raise ValueError("the data holds no text to check the conversion on")
    doubts = other.doubts if differing else ()
    return Comparison(other.library, lines, differing, example, (*other.caveats, *doubts))


def sample_lines(tokenizer: PipelineTokenizer) -> list[str]:
    """Awkward text, the added tokens, and lines stitched from the vocabulary, to suit any language."""
    added = [token.content for token in tokenizer.added_tokens_decoder.values()]
    words = [token.decode(errors="ignore") for token in Contents(tokenizer.pipeline).by_id().values()]
    choose = random.Random(0).choices
    stitched = ["".join(choose(words, k=_TOKENS_PER_LINE)) for _ in range(_STITCHED_LINES if words else 0)]
    return [*AWKWARD_LINES, "".join(f"left {token} right{token}" for token in added), *stitched]
