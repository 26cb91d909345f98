"""The Markdown pages of the project, and the blocks of code in them."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
PAGES = [*sorted(PROJECT.glob("*.md")), *sorted(PROJECT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"^(?: *<!-- not run: (?P<excuse>[^\n]+) -->\n+)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    excuse: str | None  # The reason that `<!-- not run: REASON -->` gives above the block.


def name_of(page):
    return page.relative_to(PROJECT).as_posix()


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            language=found["language"],
            code=textwrap.dedent(found["code"]),
            line=text.count("\n", 0, found.start("code")) + 1,
            excuse=found["excuse"],
        )
        for found in _BLOCK.finditer(text)
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))
