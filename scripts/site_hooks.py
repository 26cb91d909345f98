"""mkdocs calls this module, so that the site shows a page as GitHub does."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    r"""In a table, GitHub needs `\|` for a bar in a code span, where mkdocs would show the backslash."""
    return re.sub(r"(?m)^\|.*", lambda row: re.sub("`[^`]*`", _with_bare_bars, row[0]), markdown)


def _with_bare_bars(code_span: re.Match[str]) -> str:
    return code_span[0].replace(r"\|", "|")
