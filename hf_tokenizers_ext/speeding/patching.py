"""`patch_transformers`: `speed_up` for programs that load their own tokenizers."""

from typing import Any, Self

from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

from .around_tiktoken import holds_encoding
from .subclasses import sped_up

_in_force: set["Patch"] = set()


class Patch:
    """Call `undo`, or use it in a `with` statement. Tokenizers that are loaded by then stay fast."""

    def undo(self) -> None:
        """Restores transformers, once every patch has been undone."""
        if self in _in_force:
            _in_force.remove(self)
            if not _in_force:
                # Both inherit the real one.
                del PreTrainedTokenizerFast.from_pretrained, PreTrainedTokenizer.from_pretrained

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_transformers() -> Patch:
    """Apply `speed_up` to every tokenizer that `from_pretrained` loads from now on, and that it takes."""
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
