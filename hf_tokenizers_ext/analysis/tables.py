"""Figures laid out once, as rows of text, for the terminal, the page and the card alike."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .metrics import Metrics

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|#&~$]")


@dataclass(frozen=True)
class Table:
    """Cells hold raw text: whoever shows them escapes them. Columns not in `text_columns` align right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)

    def without(self, heading: str) -> "Table":
        kept = [column for column, name in enumerate(self.header) if name != heading]
        header, *rows = ([row[column] for column in kept] for row in [self.header, *self.rows])
        return Table(self.title, header, rows, [kept.index(old) for old in self.text_columns if old in kept])

    def markdown(self) -> str:
        header, *rows = ([markdown_text(cell) for cell in row] for row in [self.header, *self.rows])
        rule = ["---" if column in self.text_columns else "--:" for column in range(len(header))]
        return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


SPEED = "MB/s"
_METRIC_COLUMNS = {
    "Tokens": "{0.tokens:,}",
    "Bytes per token": "{0.bytes_per_token:.2f}",
    "Tokens per word": "{0.tokens_per_word:.2f}",
    "Byte fallback": "{0.byte_fallback_rate:.2%}",
    "Unknown": "{0.unknown_rate:.2%}",
    "Vocabulary used": "{0.vocabulary_used:.1%}",
    "Rényi efficiency": "{0.renyi_efficiency:.3f}",
    "Round-trip failures": "{0.round_trip_failures:,}",
    SPEED: "{0.megabytes_per_second:.1f}",
}


def metrics_table(title: str, metrics: Mapping[str, Metrics], label: str = "Tokenizer") -> Table:
    """One row for each entry of `metrics`, named in a first column headed `label`."""
    rows = [[name, *(cell.format(row) for cell in _METRIC_COLUMNS.values())] for name, row in metrics.items()]
    return Table(title, [label, *_METRIC_COLUMNS], rows)


def visible(text: str) -> str:
    """Spell out control and format characters, which would hide, or reorder the text around them."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def quoted(content: bytes) -> str:
    """A token's text, with its spaces in sight and any partial character as byte escapes."""
    return f'"{visible(content.decode(errors="backslashreplace"))}"'


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", visible(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
