"""Slow tokenizers that hold a `tiktoken.Encoding`, as Kimi's, Qwen 1's and GLM-4's do.

Each class cuts, normalizes and frames text in Python of its own. That code still runs, and only the
`Encoding` beneath it is replaced.
"""

import copy
import sys
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizer

from ..runtime.api.methods import EngineMethods
from ..runtime.engine.codec import Codec


class AroundTiktoken(EngineMethods, PreTrainedTokenizer):
    """Goes between a model's class and the stock slow one."""

    def __setattr__(self, name: str, value: Any) -> None:
        if _is_encoding(value):  # Qwen's class makes a new one whenever it is copied or unpickled.
            with suppress(ValueError):
                value = _kernel_encoding(value)
        super().__setattr__(name, value)

    def _codec(self) -> Codec:
        raise ValueError(
            f"the rules of {type(self).__name__} are Python code around tiktoken, "
            "so of our methods it has only encode_flat, count_tokens, split_text and engine"
        )

    @property
    def engine(self) -> str:
        """What encodes now: "kernels", their "stand-in", or "stock" if tiktoken does."""
        from .kernel_encoding import KernelEncoding

        names = (each.engine.name for each in vars(self).values() if isinstance(each, KernelEncoding))
        return "stock" if holds_encoding(self) else next(names, "stock")

    def encode_flat(
        self, texts: Any, add_special_tokens: bool = False, split_special_tokens: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `input_ids` of a call as two arrays: text i is `ids[offsets[i]:offsets[i + 1]]`."""
        if isinstance(texts, str | bytes):
            raise ValueError("encode_flat takes a sequence of texts; put a single text in a list")
        texts = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"the encode_flat of {type(self).__name__} takes only str")
        options = {} if split_special_tokens is None else {"split_special_tokens": split_special_tokens}
        rows = self(texts, add_special_tokens=add_special_tokens, **options)["input_ids"] if texts else []
        return np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)])

    def _count_each(self, texts: Any, add_special_tokens: bool = False) -> np.ndarray:
        return np.diff(self.encode_flat(texts, add_special_tokens)[1])

    def _sampling(self) -> None:
        return None


def holds_encoding(tokenizer: Any) -> bool:
    return isinstance(tokenizer, PreTrainedTokenizer) and any(map(_is_encoding, vars(tokenizer).values()))


def state_on_kernels(tokenizer: PreTrainedTokenizer, fast: AroundTiktoken | None) -> dict[str, Any]:
    """The attributes, with every `Encoding` replaced. If `fast` is given, they are copied for it."""
    state = vars(tokenizer)
    twins = {id(each): _kernel_encoding(each) for each in state.values() if _is_encoding(each)}
    if fast is None:
        return {name: twins.get(id(each), each) for name, each in state.items()}
    return copy.deepcopy(state, twins | {id(tokenizer): fast})


def _is_encoding(value: Any) -> bool:
    """Whether this is a `tiktoken.Encoding`. A subclass does not count, since it may encode another way."""
    return type(value) is getattr(sys.modules.get("tiktoken"), "Encoding", None)


def _kernel_encoding(encoding: Any) -> Any:
    from .kernel_encoding import KernelEncoding

    return KernelEncoding.like(encoding)
