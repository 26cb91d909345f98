"""A copy of a stock tokenizer's state that loses nothing, which `copy.deepcopy` alone does not give."""

import copy
from types import CellType, FunctionType
from typing import Any

from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast

from ..runtime.api.backend_reading import read_backend
from .follower import Follower

_CONSTANT_TABLES = ("_vocab", "_vocab_scores", "_merges")  # transformers 5 keeps these, and they copy slowly.


def copied_state(tokenizer: PreTrainedTokenizerFast, fast: PreTrainedTokenizerFast) -> dict[str, Any]:
    """Copies of the attributes, for `fast`. A method that is bound to the original is bound to `fast`."""
    state, follower = vars(tokenizer), _follower_of_copy(tokenizer._tokenizer)
    copies = {id(state[name]): state[name] for name in _CONSTANT_TABLES if name in state}
    copies |= {id(tokenizer): fast, id(tokenizer._tokenizer): follower.backend}
    return copy.deepcopy(state, copies) | {"_follower": follower}


def _follower_of_copy(backend: Tokenizer) -> Follower:
    """Copy a backend, and restore what the way through JSON loses: exact scores and a token's old flags."""
    source, twin = read_backend(backend), copy.deepcopy(backend)
    twin.encode_special_tokens = backend.encode_special_tokens
    if source.pipeline.model.has_exact_scores:
        twin.model = source.pipeline.model.stock_model(frozenset()).table
    for id_, listed in backend.get_added_tokens_decoder().items():
        if source.added_tokens[id_].special and not listed.special:
            twin.add_tokens([AddedToken(listed.content, special=True), listed])
        if backend.id_to_token(id_) != twin.id_to_token(id_):  # It still decodes as when it was normalized.
            twin.add_tokens([AddedToken(listed.content, normalized=True)])
            twin.add_tokens([listed])
    vars(twin).update({name: _moved(value, backend, twin) for name, value in vars(backend).items()})
    return Follower(Follower.codec_of(source.pipeline, source.added_tokens), twin)


def _moved(value: Any, backend: Tokenizer, twin: Tokenizer) -> Any:
    """An attribute of the backend, made to refer to `twin`. CLIP's class keeps `decode` in a closure."""
    if getattr(value, "__self__", None) is backend:
        return (getattr(value, "__func__", None) or getattr(Tokenizer, value.__name__)).__get__(twin)
    if isinstance(value, FunctionType) and value.__closure__:
        cells = tuple(CellType(_moved(cell.cell_contents, backend, twin)) for cell in value.__closure__)
        moved = FunctionType(value.__code__, value.__globals__, value.__name__, value.__defaults__, cells)
        moved.__kwdefaults__ = value.__kwdefaults__
        return moved
    return twin if value is backend else value
