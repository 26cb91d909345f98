"""The one entry point for looking at a tokenizer."""

from typing import overload

from ..formats.opening.door import AnyTokenizer, open_tokenizer
from .summary import Summary, summarise
from .token_view import TokenView, view_text


@overload
def inspect(tokenizer: AnyTokenizer, text: None = None, *, trace: bool = False) -> Summary: ...
@overload
def inspect(tokenizer: AnyTokenizer, text: str, *, trace: bool = False) -> TokenView: ...
def inspect(tokenizer: AnyTokenizer, text: str | None = None, *, trace: bool = False) -> Summary | TokenView:
    """Show `text` token by token or, without one, summarise the tokenizer. Both render in a notebook.

    `trace` adds the BPE merges, the unigram scores or the WordPiece matches that led to the tokens.
    """
    tokenizer = open_tokenizer(tokenizer, "answers")
    if text is not None:
        return view_text(tokenizer, text, trace)
    if trace:
        raise ValueError("a trace needs a text to follow: give one")
    return summarise(tokenizer)
