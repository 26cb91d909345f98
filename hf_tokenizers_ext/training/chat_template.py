"""A recipe's chat template: read from a file if need be, and checked before hours of training."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from jinja2 import TemplateSyntaxError
from transformers.utils.chat_template_utils import render_jinja_template

_JINJA = re.compile(r"\{[{%]")
_MARKER = re.compile(r"<\|\w+\|>")


def is_jinja(given: object) -> bool:
    return isinstance(given, str) and bool(_JINJA.search(given))


def read_chat_template(given: str | os.PathLike[str]) -> str:
    """Text with Jinja's `{{` or `{%` is the template. Anything else names the file that holds it."""
    template = str(given) if is_jinja(given) else _read(Path(given).expanduser())
    try:
        render_jinja_template([], chat_template=template)  # with no conversation, this only compiles it
    except TemplateSyntaxError as mistake:
        raise ValueError(f"line {mistake.lineno} is not valid Jinja: {mistake.message}") from None
    return template


def warn_of_unknown_markers(template: str, tokens: Sequence[str]) -> None:
    if unknown := sorted(set(_MARKER.findall(template)).difference(tokens)):
        warnings.warn(
            f"chat_template writes {', '.join(unknown)} as plain text: "
            "list such markers in special_tokens or added_tokens",
            stacklevel=3,
        )


def _read(path: Path) -> str:
    if path.suffix.lower() == ".json":
        raise ValueError(f"{path} is JSON: give the template itself, or a file that holds only that")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"{str(path)!r:.200} is not Jinja, nor a readable file: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8") from None
    if not is_jinja(text):
        raise ValueError(f"{path} holds no Jinja template")
    return text
