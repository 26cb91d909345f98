"""Giving reserved tokens new names, in place: no id changes, so the model needs no resizing."""

import re
from collections.abc import Mapping

from tokenizers import AddedToken

from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.models.model import Model
from .id_map import ID_MAP_FILE
from .templates import follow_names

BERT_RESERVED = re.compile(r"\[unused\d+\]")  # rows of the table that no text produces


def rename_tokens(tokenizer: AnyTokenizer, names: Mapping[str, str]) -> Opened:
    """A copy in which each added token `old`, or `[unusedN]` of BERT, is `names[old]`.

    The roles, the chat templates and the response template follow.
    """
    given, tokenizer = tokenizer, open_tokenizer(tokenizer, "class")
    vocab, added = tokenizer.get_vocab(), tokenizer.added_tokens_decoder
    for old, new in names.items():
        if old in vocab and BERT_RESERVED.fullmatch(old):
            added.setdefault(vocab[old], AddedToken(old, special=True, normalized=False))
        if vocab.get(old) not in added:
            raise ValueError(f"{old!r} is not a reserved or added token of this tokenizer")
        if not new or (new in vocab and new not in names) or list(names.values()).count(new) > 1:
            raise ValueError(f"cannot rename {old!r} to {new!r}: that name is empty or taken")

    renamed = with_renamed(tokenizer, tokenizer.pipeline.model.renamed(names), added, names)
    if id_map := tokenizer.attachments.get(ID_MAP_FILE):
        renamed.attachments = {ID_MAP_FILE: id_map}
    return in_class_of(given, renamed)


def with_renamed(
    tokenizer: Opened, model: Model, added: Mapping[int, AddedToken], names: Mapping[str, str]
) -> Opened:
    """`tokenizer` on a model that already has the new names."""
    added = {
        id_: AddedToken(**token.__getstate__() | {"content": names.get(token.content, token.content)})
        for id_, token in added.items()
    }
    renamed = tokenizer.with_model(model, added, renamed=names)
    follow_names(tokenizer, renamed, names)
    return renamed
