"""Giving reserved tokens new names. No id changes, so the model needs no resizing."""

import re
from collections.abc import Mapping

from tokenizers import AddedToken

from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.models.model import Model
from .id_map import ID_MAP_FILE
from .templates import follow_names

BERT_RESERVED = re.compile(r"\[unused\d+\]")  # No text produces these rows of the table.


def rename_tokens(tokenizer: AnyTokenizer, names: Mapping[str, str]) -> Opened:
    """A copy of `tokenizer` in which each token `old` of `names` is spelled `names[old]`. No id changes.

    `tokenizer` is a fast tokenizer, a Hub id, a folder or a file. An added token can be renamed, such as a
    reserved one, and so can BERT's `[unusedN]`, which then becomes a special token. The roles, the chat
    templates and the response template follow. The result keeps the class, but has no model card or recipe.

    Raises `ValueError` for any other token, for a new name that is empty or taken, for a class whose code
    looks up the old name, and for a template that puts the old name together from pieces, as in
    `'<|' + role + '|>'`.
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
    """`tokenizer` on `model`, which has the new names already. Added tokens, roles and templates follow."""
    added = {
        id_: AddedToken(**token.__getstate__() | {"content": names.get(token.content, token.content)})
        for id_, token in added.items()
    }
    renamed = tokenizer.with_model(model, added, renamed=names)
    follow_names(tokenizer, renamed, names)
    return renamed
