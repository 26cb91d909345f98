"""Truncating, counting and splitting, each against the plain work on the same text."""

from collections import deque
from functools import partial
from pathlib import Path

from .cells import Cell, Goal
from .engines import transformers_style
from .timing import timed

_MAX_TOKENS, _CALLS, _WARM_UPS = 512, 20, 3
_SIZES = {"10 MB": 10_000_000, "8 KB": 8192}


def truncate(size: str, vocabulary: str, corpus: str) -> dict[str, float]:
    """Each call keeps text that no earlier call has seen."""
    tokenizer, data = transformers_style("ours", Path(vocabulary)), Path(f"{corpus}.txt").read_bytes()
    length, figures = _SIZES[size], {}
    data *= 2 + _SIZES["10 MB"] // len(data)
    for side in "right", "left":
        tokenizer.truncation_side = side
        # Both sizes keep the same stretches of the corpus, which start or end at these places.
        places = [20_000 * call for call in range(_WARM_UPS + _CALLS)]
        starts = places if side == "right" else [len(data) - place - length for place in places]
        texts = [data[start : start + length].decode(errors="ignore") for start in starts]
        calls = (tokenizer(text, truncation=True, max_length=_MAX_TOKENS) for text in texts)
        for _ in range(_WARM_UPS):
            next(calls)
        figures[f"µs, {side}"] = timed(partial(deque, calls, maxlen=0))[0] / _CALLS * 1e6
    return figures


def budget(method: str, vocabulary: str, corpus: str) -> dict[str, float]:
    """One text of 10 MB at most, after a tenth as much other text."""
    tokenizer, data = transformers_style("ours", Path(vocabulary)), Path(f"{corpus}.txt").read_bytes()
    first, text = (part.decode(errors="ignore") for part in (data[:1_000_000], data[1_000_000:11_000_000]))
    work = {
        "encode_flat": lambda text: tokenizer.encode_flat([text]),
        "count_tokens": tokenizer.count_tokens,
        "split_text": lambda text: tokenizer.split_text(text, _MAX_TOKENS),
    }[method]
    work(first)
    return {"ms": timed(lambda: work(text))[0] * 1e3}


_INPUTS = [("gpt2", "English"), ("o200k", "Japanese"), ("o200k", "code"), ("BERT", "English")]
CELLS = [
    *(
        Cell(
            f"budgets, truncation: {', '.join(inputs)}",
            {size: ("budgets.truncate", size, *inputs) for size in _SIZES},
            [Goal(f"µs, {side}", ["8 KB"], at_most=3, contestant="10 MB") for side in ("right", "left")],
        )
        for inputs in _INPUTS
    ),
    *(
        Cell(
            f"budgets, count and split: {', '.join(inputs)}",
            {
                name: ("budgets.budget", name, *inputs)
                for name in ("count_tokens", "split_text", "encode_flat")
            },
            [
                Goal("ms", ["encode_flat"], at_most=1, contestant="count_tokens"),
                Goal("ms", ["encode_flat"], at_most=4, contestant="split_text"),
            ],
        )
        for inputs in _INPUTS
    ),
]
