"""Markdown that GitHub and the site show alike."""

import re
from collections.abc import Iterable, Sequence

_NOTICE = "<!-- Made by scripts/make_reference.py. Edit the code, and run that script. -->"


def page(title: str, parts: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", _NOTICE, *filter(None, parts)]) + "\n"


def literal(text: str) -> str:
    """Plain text, such as `'*.png'` or `<s>`, kept from being read as markup. Code spans stay code."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = (re.sub(r"[\\*]|\b_|_\b", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2])
    return "".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
