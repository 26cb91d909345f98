"""The many shapes of text, and of ids, that a tokenizer accepts, reduced to one."""

import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from ..text.errors import BadInput

_LISTS = (list, tuple)


class Inputs(NamedTuple):
    """All first texts, then all second texts. Pre-split texts are given as their words, end to end."""

    strings: tuple[str, ...]
    samples: int
    is_pair: bool = False
    word_counts: tuple[int, ...] | None = None  # Pre-split texts have so many words each.
    starts: tuple[int, ...] | None = None  # Shortening dropped so many characters before each string.


def is_batch(text: Any, is_split_into_words: bool) -> bool:
    if not isinstance(text, (str, *_LISTS)):
        raise BadInput(f"text must be a str, or a list of texts or of words, not {type(text).__name__}")
    if is_split_into_words:
        return isinstance(text, _LISTS) and bool(text) and isinstance(text[0], _LISTS)
    return isinstance(text, _LISTS)


def read_inputs(text: Any, text_pair: Any, is_split_into_words: bool, long_text: int) -> Inputs:
    """A call's texts as `Inputs`. One longer than `long_text` is not checked, since most may be dropped."""
    if not is_batch(text, is_split_into_words):
        texts, samples = ([text, text_pair] if text_pair else [text]), 1
    elif text_pair is not None:
        if not isinstance(text_pair, _LISTS) or len(text_pair) != len(text):
            raise BadInput(f"text is a batch of {len(text)}, so text_pair must be a list of that length")
        texts, samples = [*text, *text_pair], len(text)
    else:
        texts, samples = _unzip_pairs(text, is_split_into_words), len(text)

    is_pair = len(texts) > samples
    if is_pair or is_split_into_words:
        check_texts(texts, samples, is_split_into_words, long_text)
    if is_split_into_words:
        return Inputs(tuple(chain.from_iterable(texts)), samples, is_pair, tuple(map(len, texts)))
    return Inputs(tuple(texts), samples, is_pair)


def check_texts(texts: Any, samples: int, is_split_into_words: bool, long_text: int = sys.maxsize) -> None:
    """Refuse what is not text. The engine would too, but would number words and second texts as rows."""
    for index, text in enumerate(texts):
        if type(text) is str and len(text) > long_text:
            continue
        if fault := _fault(text if is_split_into_words else [text]):
            raise BadInput(f"the {'second ' * (index >= samples)}text of row {index % samples} {fault}")


def _fault(words: Any) -> str | None:
    if not isinstance(words, _LISTS):
        return "must be a list of words, since is_split_into_words is set"
    try:
        "".join(words).encode()
    except UnicodeEncodeError as error:
        return f"has a lone surrogate at position {error.start}"
    except TypeError:
        return "is not made of str"
    return None


def _unzip_pairs(batch: Any, is_split_into_words: bool) -> Any:
    """A batch of (first, second) rows as all firsts and then all seconds; any other batch as it is."""

    def is_list(row: Any) -> bool:
        return isinstance(row, _LISTS) and (not is_split_into_words or is_batch(row, True))

    if not batch or not is_list(batch[0]):
        return batch
    for index, row in enumerate(batch):
        if not is_list(row) or len(row) != 2:
            raise BadInput(
                f"row {index} is not a pair: give only texts or only pairs, "
                "or set is_split_into_words=True for lists of words"
            )
    return [row[0] for row in batch] + [row[1] for row in batch]


def as_id_list(ids: Any) -> list[Any]:
    if type(ids) is list:
        return ids
    if isinstance(ids, Mapping):
        ids = ids["input_ids"]
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    return [ids] if isinstance(ids, int) else list(ids)


def is_nested(ids: Sequence[Any]) -> bool:
    return bool(ids) and (isinstance(ids[0], _LISTS) or getattr(ids[0], "ndim", 0) > 0)
