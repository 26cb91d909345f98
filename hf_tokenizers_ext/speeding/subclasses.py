"""`speed_up`: a copy of a tokenizer, of a subclass of its class that is made on the spot."""

import copy
import warnings
from functools import cache
from typing import Any, TypeVar

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from ..runtime.api.live import Live, read_backend
from ..runtime.engine.vocabulary import Vocabulary
from ..runtime.folder.forks import paused_collector
from ..runtime.folder.pickles import WithModuleCache, is_remote
from .on_kernels import OnKernels

SomeTokenizer = TypeVar("SomeTokenizer", bound=PreTrainedTokenizerBase)

_CONSTANT_TABLES = ("_vocab", "_vocab_scores", "_merges")  # kept by transformers 5, and slow to copy


def speed_up(tokenizer: SomeTokenizer) -> SomeTokenizer:
    """A copy of a fast tokenizer that encodes and decodes on our kernels, and has `encode_flat`.

    It is an instance of the original's class, and saves as the original would. A tokenizer that the kernels
    cannot run comes back as it is, with a warning that says why.
    """
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"speed_up takes a tokenizer of transformers, not a {type(tokenizer).__name__}")
    return sped_up(tokenizer, is_shared=True)


def sped_up(tokenizer: SomeTokenizer, is_shared: bool) -> SomeTokenizer:
    """Unless `is_shared`, nobody will use the original again, so nothing is copied."""
    if hasattr(tokenizer, "encode_flat"):  # on the kernels already, perhaps as remote code
        return tokenizer
    try:
        _check_class(type(tokenizer))
        fast = new_instance(type(tokenizer))
        with paused_collector():
            if is_shared:
                fast._live = _copied(tokenizer._tokenizer)
                vars(fast).update(_state_around(fast._live.backend, tokenizer))
            else:
                vars(fast).update(vars(tokenizer))
            fast.encode_flat([])  # plans the pipeline, which may refuse it
    except ValueError as error:
        warnings.warn(f"{type(tokenizer).__name__} is not sped up: {error}", stacklevel=3)
        return tokenizer
    return fast


def new_instance(original: type) -> Any:
    return object.__new__(_subclass_of(original))


def _check_class(kind: type) -> None:
    if not issubclass(kind, PreTrainedTokenizerFast):
        raise ValueError("it is not a fast tokenizer, so its rules are Python code")
    for base in kind.__mro__[: kind.__mro__.index(PreTrainedTokenizerFast)]:
        for name, method in vars(base).items():
            uses = getattr(getattr(method, "__code__", None), "co_names", ())
            if name == "_convert_encoding" or "encode_batch" in uses:
                raise ValueError(f"its {name} works on the stock backend's own results")


def _copied(backend: Tokenizer) -> Live:
    source = read_backend(backend)
    twin, model = copy.deepcopy(backend), source.pipeline.model
    twin.encode_special_tokens = backend.encode_special_tokens
    if model.has_exact_scores:  # a copy goes through JSON, whose reader rounds the scores
        twin.model = model.stock_model(frozenset()).table
    live = Live(Vocabulary(source.pipeline, source.added_tokens), source.pipeline.template)
    live.lend(lambda: twin)
    return live


def _state_around(backend: Tokenizer, tokenizer: PreTrainedTokenizerFast) -> dict[str, Any]:
    state = vars(tokenizer)
    copies = {id(state[name]): state[name] for name in _CONSTANT_TABLES if name in state}
    return copy.deepcopy(state, copies | {id(tokenizer._tokenizer): backend})


@cache
def _subclass_of(original: Any) -> type:
    """It has the original's name and module, which are what transformers saves."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        state = self.__getstate__()
        state = state[0] if isinstance(state, tuple) else state  # a further subclass lists the slots
        if type(self) is not subclass:
            return object.__new__, (type(self),), state
        return WithModuleCache(new_instance) if is_remote(original) else new_instance, (original,), state

    def from_pretrained(cls: type, *arguments: Any, **options: Any) -> Any:
        # transformers 5 builds another pipeline for a class that has no constructor of its own.
        if cls is subclass:
            return sped_up(original.from_pretrained(*arguments, **options), is_shared=False)
        return super(subclass, cls).from_pretrained(*arguments, **options)

    members = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"__reduce__": __reduce__, "from_pretrained": classmethod(from_pretrained)}
    members["__slotnames__"] = []  # or else the first copy adds it, and changes what `datasets` hashes
    bases = (OnKernels,) if original is PreTrainedTokenizerFast else (original, OnKernels)
    subclass: Any = type(original.__name__, bases, members)
    return subclass
