"""The one entry point for looking at a tokenizer."""

from typing import overload

from ..formats.opening.door import AnyTokenizer, open_tokenizer
from .summary import Summary, summarize
from .token_view import TokenView, view_text


@overload
def inspect(tokenizer: AnyTokenizer, text: None = None, *, trace: bool = False) -> Summary: ...
@overload
def inspect(tokenizer: AnyTokenizer, text: str, *, trace: bool = False) -> TokenView: ...
def inspect(tokenizer: AnyTokenizer, text: str | None = None, *, trace: bool = False) -> Summary | TokenView:
    """Show `text` token by token or, without one, summarize the tokenizer. Both render in a notebook.

    `trace` adds the BPE merges, the unigram scores or the WordPiece matches that led to the tokens. It
    needs a tokenizer that our kernels can run, and turns dropout and sampling off. A text may have up to
    100,000 characters, or 2,000 with a trace.

    With a text, the result has `text`, `decoded` and `tokens`, each with its `id`, its `piece` as the
    vocabulary spells it, its `content` in bytes, and its `span` in characters. Without a text, the result has
    `facts`, a dict of settings and notable tokens, and `failures`. Of 14 kinds of awkward text, such as runs
    of spaces, `failures` maps each that does not decode to itself to what came back.
    """
    tokenizer = open_tokenizer(tokenizer, "answers")
    if text is not None:
        return view_text(tokenizer, text, trace)
    if trace:
        raise ValueError("a trace needs a text to follow: give one")
    return summarize(tokenizer)
