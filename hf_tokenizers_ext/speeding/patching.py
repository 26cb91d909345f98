"""`patch_transformers`: `speed_up` for programs that load their own tokenizers."""

from contextlib import AbstractContextManager
from typing import Any

from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

from .around_tiktoken import holds_encoding
from .subclasses import sped_up

_in_force: set["Patch"] = set()


class Patch(AbstractContextManager["Patch"]):
    """What `patch_transformers` returns. Call `undo`, or use it in a `with` statement."""

    def undo(self) -> None:
        """Restores transformers, once every patch has been undone."""
        if _in_force == {self}:
            # Both classes inherit the real method.
            del PreTrainedTokenizerFast.from_pretrained, PreTrainedTokenizer.from_pretrained
        _in_force.discard(self)

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_transformers() -> Patch:
    """Apply `speed_up` to the tokenizers that `from_pretrained` loads from now on in this process.

    That covers every fast tokenizer and every slow one around tiktoken, including those inside processors
    and pipelines. Other slow tokenizers are left alone, without a warning.

    Call `undo()` on the result to end the patch, or use the result in a `with` statement. Patches may nest,
    and transformers is restored when all have ended. Tokenizers that were loaded meanwhile stay fast.
    """
    PreTrainedTokenizerFast.from_pretrained = classmethod(_from_pretrained)
    PreTrainedTokenizer.from_pretrained = classmethod(_slow_from_pretrained)
    _in_force.add(patch := Patch())
    return patch


def _from_pretrained(cls: Any, *arguments: Any, **options: Any) -> Any:
    loaded = super(PreTrainedTokenizerFast, cls).from_pretrained(*arguments, **options)
    return sped_up(loaded, is_shared=False)


def _slow_from_pretrained(cls: Any, *arguments: Any, **options: Any) -> Any:
    loaded = super(PreTrainedTokenizer, cls).from_pretrained(*arguments, **options)
    return sped_up(loaded, is_shared=False) if holds_encoding(loaded) else loaded
