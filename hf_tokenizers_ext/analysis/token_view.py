"""One text as a tokenizer sees it: tokens with their ids, bytes and offsets, and runs of text to color."""

from dataclasses import dataclass
from typing import NamedTuple

from .html_templates import render
from .metrics import decode
from .tables import Table, counted, quoted
from .trace import trace_table
from .vocabulary import Tokenizer, Vocabulary, read_vocabulary, without_sampling

MAX_CHARACTERS = 100_000
# A trace replays BPE the textbook way, in time that grows with the square of a pre-token's length.
MAX_TRACED_CHARACTERS = 2_000


class Token(NamedTuple):
    id: int
    piece: str
    content: bytes
    span: tuple[int, int] | None  # A span counts characters. Some tokenizers give none.


class Run(NamedTuple):
    """Text in one color. Tokens that share a character share a run; text that was dropped has no ids."""

    text: str
    ids: list[int]
    unknown: bool = False


@dataclass(frozen=True)
class TokenView:
    """What `inspect` returns. A notebook shows it in color."""

    text: str
    tokens: list[Token]
    runs: list[Run]
    decoded: str
    trace: Table | None = None

    def tables(self) -> list[Table]:
        rows = [
            [str(id), piece, quoted(content), content.hex(" "), "{}:{}".format(*span) if span else ""]
            for id, piece, content, span in self.tokens
        ]
        outcome = "decodes to the same text"
        if self.decoded != self.text:
            outcome = f"decodes to {quoted(self.decoded.encode())}"
        title = f"{counted(len(rows), 'token')} for {counted(len(self.text.encode()), 'byte')}; {outcome}"
        tokens = Table(title, ["Id", "Token", "Text", "Bytes", "Offsets"], rows, text_columns=(1, 2, 3))
        return [tokens, self.trace] if self.trace else [tokens]

    def _repr_html_(self) -> str:
        return render("inline.html.jinja", runs=self.runs, tables=self.tables())


def view_text(
    tokenizer: Tokenizer, text: str, trace: bool = False, vocabulary: Vocabulary | None = None
) -> TokenView:
    limit = MAX_TRACED_CHARACTERS if trace else MAX_CHARACTERS
    if len(text) > limit:
        action = "traced" if trace else "inspected"
        raise ValueError(f"the text has {len(text):,} characters, and at most {limit:,} can be {action}")
    text.encode()  # This names a lone surrogate, which the stock backend would report as a wrong type.
    vocabulary = vocabulary or read_vocabulary(tokenizer)
    if trace:
        tokenizer = without_sampling(tokenizer)

    encoding = tokenizer(
        text, add_special_tokens=False, return_offsets_mapping=tokenizer.is_fast, verbose=False
    )
    ids = encoding["input_ids"]
    spans = encoding["offset_mapping"] if tokenizer.is_fast else [None] * len(ids)
    tokens = [
        Token(id, vocabulary.pieces[id], vocabulary.contents[id], span)
        for id, span in zip(ids, spans, strict=True)
    ]
    return TokenView(
        text=text,
        tokens=tokens,
        runs=_runs(text, tokens, vocabulary.unknown_id),
        decoded=decode(tokenizer, ids),
        trace=trace_table(tokenizer, vocabulary, encoding) if trace else None,
    )


def _runs(text: str, tokens: list[Token], unknown_id: int | None) -> list[Run]:
    runs: list[Run] = []
    covered = 0
    for token in tokens:
        unknown = token.id == unknown_id
        if token.span is None:
            runs.append(Run(token.content.decode(errors="backslashreplace"), [token.id], unknown))
            covered = len(text)
            continue
        start, end = token.span
        if start > covered:
            runs.append(Run(text[covered:start], []))
        if start < covered:
            shared = runs.pop()
            runs.append(
                Run(shared.text + text[covered:end], [*shared.ids, token.id], shared.unknown or unknown)
            )
        else:
            runs.append(Run(text[start:end], [token.id], unknown))
        covered = max(covered, end)
    if covered < len(text):
        runs.append(Run(text[covered:], []))
    return runs
