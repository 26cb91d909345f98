"""`speed_up`: a copy of a tokenizer, of a subclass of its class that is made on the spot."""

import warnings
from functools import cache
from typing import Any, TypeVar

from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..runtime.api.backend_changes import change_marks
from ..runtime.folder.pickles import WithModuleCache, is_remote
from ..runtime.jit.collector import paused_collector
from .around_tiktoken import AroundTiktoken, holds_encoding, state_on_kernels
from .changing import Changeable
from .copying import copied_state
from .departures import check_normalized_tokens

SomeTokenizer = TypeVar("SomeTokenizer", bound=PreTrainedTokenizerBase)


def speed_up(tokenizer: SomeTokenizer) -> SomeTokenizer:
    """A copy of a fast tokenizer that encodes and decodes on our kernels, and has the methods of our classes.

    It is an instance of the original's class, gives the original's answers, and saves the original's files.
    You can copy it and share it between threads. A process that loads its pickle needs this package. Its
    class and the class of its results are subclasses with the original names, so test them with `isinstance`.

    A slow tokenizer around a `tiktoken.Encoding` is taken too. Its own Python code still runs, and only the
    `Encoding` moves to the kernels. Of our methods it has `engine`, `encode_flat`, `count_tokens` and
    `split_text`, and the others raise `ValueError`. tiktoken still decodes, and encodes a text that has
    surrogates, or a special token when the call allows only some.

    In these cases the tokenizer comes back as it is, with a warning that says why:

    - It is a slow tokenizer that holds no `tiktoken.Encoding`.
    - Its tiktoken pattern can skip a character, can match no text, or needs backtracking.
    - Its pipeline has a component that the kernels do not run, such as one written in Python.
    - Its ids are random, as those of BPE with dropout are.
    - Its class calls the backend's `encode_batch` itself, as LayoutLMv3's does.
    - An added token normalizes to nothing, to the same text as another, or to other text than it once did.
    - A `Replace` can match no text, unless it comes first and only other replacements follow, as in LLM-jp.

    If you give the copy such a component later, it warns once and uses the stock backend until the component
    is gone. Meanwhile `engine` is `"stock"`, and `encode_flat` raises `ValueError`.

    Anything but a tokenizer of transformers raises `TypeError`.
    """
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"speed_up takes a tokenizer of transformers, not a {type(tokenizer).__name__}")
    return sped_up(tokenizer, is_shared=True)


def sped_up(tokenizer: SomeTokenizer, is_shared: bool) -> SomeTokenizer:
    """`speed_up`, but the tokenizer is changed in place unless it `is_shared` with other code."""
    try:
        return on_kernels(tokenizer, is_shared)
    except ValueError as error:
        warnings.warn(f"{type(tokenizer).__name__} is not sped up: {error}", stacklevel=3)
        return tokenizer


def on_kernels(tokenizer: Any, is_shared: bool = True) -> Any:
    """`speed_up`, with a `ValueError` in place of its warning."""
    if hasattr(tokenizer, "encode_flat"):  # It is on the kernels already, perhaps as remote code.
        return tokenizer
    original = type(tokenizer)
    if not (wraps_tiktoken := holds_encoding(tokenizer)):
        _check_class(original)
    if original.__reduce__ is not object.__reduce__:
        # A server's wrapper can hold the tokenizer that it wraps, and pickles as the call that wraps it.
        wrap, arguments, *state = tokenizer.__reduce__()
        held = {id(each) for each in arguments if isinstance(each, PreTrainedTokenizerBase)}
        if held and not state:
            return wrap(*(on_kernels(each) if id(each) in held else each for each in arguments))
    fast = new_instance(original)
    if wraps_tiktoken:
        vars(fast).update(state_on_kernels(tokenizer, fast if is_shared else None))
    else:
        with paused_collector():
            vars(fast).update(copied_state(tokenizer, fast) if is_shared else vars(tokenizer))
            fast.encode_flat([])  # This plans the pipeline, which may refuse it.
        if is_shared:
            check_normalized_tokens(fast._codec(), tokenizer._tokenizer)  # A copy normalizes them anew.
    if is_shared:
        return fast
    vars(tokenizer).update(vars(fast))
    tokenizer.__class__ = type(fast)
    return tokenizer


def new_instance(original: type) -> Any:
    return object.__new__(_subclass_of(original))


def _check_class(kind: type) -> None:
    if not issubclass(kind, PreTrainedTokenizerFast):
        raise ValueError("it is not a fast tokenizer, so its rules are Python code")
    if not change_marks():
        raise ValueError("this version of `tokenizers` gives no quick way to notice a change of the backend")
    for base in kind.__mro__[: kind.__mro__.index(PreTrainedTokenizerFast)]:
        for name, method in vars(base).items():
            uses = getattr(getattr(method, "__code__", None), "co_names", ())
            if name == "_convert_encoding" or "encode_batch" in uses:
                raise ValueError(f"its {name} works on the stock backend's own results")


@cache
def _subclass_of(original: Any) -> type:
    """The sped-up subclass. It has the original's name and module, because transformers saves them."""
    mixin = Changeable if issubclass(original, PreTrainedTokenizerFast) else AroundTiktoken

    def __reduce__(self: Any) -> tuple[Any, ...]:
        if type(self) is not subclass:
            return object.__new__, (type(self),), self.__getstate__()
        construct = WithModuleCache(new_instance) if is_remote(original) else new_instance
        return construct, (original,), self.__getstate__()

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if name == "__class__" and not issubclass(value, mixin):  # A server wraps the model's class.
            value = _subclass_of(value)
        super(subclass, self).__setattr__(name, value)

    def from_pretrained(cls: type, *arguments: Any, **options: Any) -> Any:
        # transformers 5 builds another pipeline for a class that has no constructor of its own.
        if cls is subclass:
            return sped_up(original.from_pretrained(*arguments, **options), is_shared=False)
        return super(subclass, cls).from_pretrained(*arguments, **options)

    members = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"__setattr__": __setattr__, "from_pretrained": classmethod(from_pretrained)}
    if original.__reduce__ is object.__reduce__:
        members["__reduce__"] = __reduce__
    members["__slotnames__"] = []  # Or else the first copy adds it, and changes what `datasets` hashes.
    bases = (mixin,) if issubclass(mixin, original) else (original, mixin)
    subclass: Any = type(original.__name__, bases, members)
    return subclass
