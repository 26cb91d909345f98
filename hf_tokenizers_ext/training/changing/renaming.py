"""Giving reserved tokens new names, in place: no id changes, so the model needs no resizing."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokenizers import AddedToken

from ...runtime.unigram_model import UnigramModel
from ...runtime.wordpiece_model import WordPieceModel
from .id_map import ID_MAP_FILE

BERT_RESERVED = re.compile(r"\[unused\d+\]")  # rows of the table that no text produces


def rename_tokens(tokenizer: Any, names: Mapping[str, str]) -> Any:
    """A copy in which each added token `old`, or `[unusedN]` of BERT, is `names[old]`. Roles follow."""
    if not hasattr(tokenizer, "with_model"):
        raise ValueError(
            f"only a tokenizer from `load` or `train` can have tokens renamed, not {type(tokenizer).__name__}"
        )
    vocab, added = tokenizer.get_vocab(), tokenizer.added_tokens_decoder
    for old, new in names.items():
        if old in vocab and BERT_RESERVED.fullmatch(old):
            added.setdefault(vocab[old], AddedToken(old, special=True, normalized=False))
        if vocab.get(old) not in added:
            raise ValueError(f"{old!r} is not a reserved or added token of this tokenizer")
        if not new or (new in vocab and new not in names) or list(names.values()).count(new) > 1:
            raise ValueError(f"cannot rename {old!r} to {new!r}: that name is empty or taken")

    model = tokenizer.model
    if isinstance(model, UnigramModel):
        model = replace(model, pieces=[names.get(piece, piece) for piece in model.pieces])
    else:
        changes: dict[str, Any] = {
            "vocab": {names.get(token, token): id_ for token, id_ in model.vocab.items()}
        }
        if isinstance(model, WordPieceModel):
            changes["unk_token"] = names.get(model.unk_token, model.unk_token)
        elif built_on := names.keys() & {token for pair in model.merges for token in (*pair, "".join(pair))}:
            raise ValueError(f"{min(built_on)!r} takes part in a merge, so it is not reserved")
        model = replace(model, **changes)

    renamed = with_renamed(tokenizer, model, added, names)
    renamed.attachments = {name: text for name, text in tokenizer.attachments.items() if name == ID_MAP_FILE}
    return renamed


def with_renamed(
    tokenizer: Any, model: Any, added: Mapping[int, AddedToken], names: Mapping[str, str]
) -> Any:
    """`tokenizer` on a model that already has the new names."""
    for old in names:
        if old in str(tokenizer.chat_template or ""):
            warnings.warn(f"the chat template still spells out {old!r}", stacklevel=3)
    added = {
        id_: AddedToken(**token.__getstate__() | {"content": names.get(token.content, token.content)})
        for id_, token in added.items()
    }
    return tokenizer.with_model(model, added, renamed=names)
