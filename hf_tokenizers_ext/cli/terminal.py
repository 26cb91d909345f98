"""Where the commands print: results to standard output, everything else to standard error."""

import io
import sys
import warnings

from rich.console import Console

# Markup, emoji codes and highlighting are off, so that users' text stays text.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
messages = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def report_mistake(mistake: Exception) -> None:
    messages.print(f"error: {_one_line(mistake)}")


def escape_what_output_cannot_encode() -> None:
    """Print a character that standard output cannot encode as an escape, as standard error does.

    On Windows, redirected output has a code page, which lacks the characters of most tokens.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show_warnings_as_lines() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {_one_line(message)}\n"


def _one_line(message: object) -> str:
    return printable(" ".join(line.strip() for line in str(message).splitlines() if line.strip()))
