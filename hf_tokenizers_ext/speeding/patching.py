"""`patch_transformers`: `speed_up` for programs that load their own tokenizers."""

from typing import Any, Self

from transformers import PreTrainedTokenizerFast

from .subclasses import sped_up

_in_force: set["Patch"] = set()


class Patch:
    """Call `undo`, or use it in a `with` statement. Tokenizers that are loaded by then stay fast."""

    def undo(self) -> None:
        """Restores transformers, once every patch has been undone."""
        if self in _in_force:
            _in_force.remove(self)
            if not _in_force:
                del PreTrainedTokenizerFast.from_pretrained  # it inherits the real one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch_transformers() -> Patch:
    """Apply `speed_up` to every fast tokenizer that `from_pretrained` loads from now on."""
    PreTrainedTokenizerFast.from_pretrained = classmethod(_from_pretrained)
    _in_force.add(patch := Patch())
    return patch


def _from_pretrained(cls: Any, *arguments: Any, **options: Any) -> Any:
    loaded = super(PreTrainedTokenizerFast, cls).from_pretrained(*arguments, **options)
    return sped_up(loaded, is_shared=False)
