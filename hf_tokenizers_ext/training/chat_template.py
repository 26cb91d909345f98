"""A recipe's chat template: read from a file if need be, and checked before hours of training."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError
from transformers.utils.chat_template_utils import render_jinja_template

_JINJA = re.compile(r"\{[{%]")
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
# <|im_end|>, <|tool-call|> and DeepSeek's <｜User｜> are markers wherever they stand.
_BARRED_MARKER = re.compile(r"""<[|｜][^\s<>|｜'"{}]+[|｜]>""")
# Instructions for tools quote tags as prose, so <end_of_turn>, <<SYS>> and [INST] count only in a plain chat.
_MARKER = re.compile(rf"{_BARRED_MARKER.pattern}|<+[/|]?[^\W\d][\w:.-]*\|?>+|\[/?[A-Z][A-Z_]+\]")
_UNSET = "\0{}\0"  # This spelling stands for the token of a role that has none.
_PLAIN_CHATS = (("user",), ("user", "assistant", "user"), ("system", "user", "assistant"))

Roles = Mapping[str, str | None]  # A role such as "eos_token" maps to its token.


def is_jinja(given: object) -> bool:
    """Whether `given` is the text of a template, and not a path."""
    return isinstance(given, str) and bool(_JINJA.search(given))


def read_chat_template(given: str | os.PathLike[str]) -> str:
    """The template, checked to compile. `given` is its text if it has `{{` or `{%`, or else names a file."""
    template = str(given) if is_jinja(given) else _read(Path(given).expanduser())
    try:
        render_jinja_template([], chat_template=template)  # Without a chat, this only compiles it.
    except TemplateSyntaxError as mistake:
        raise ValueError(f"line {mistake.lineno} is not valid Jinja: {mistake.message}") from None
    return template


def require_markers(template: str, tokens: Sequence[str], roles: Roles) -> None:
    """Refuse a template that writes a marker which is not one of `tokens`, and so would be plain text."""
    source, chats = _COMMENT.sub("", template), _plain_chats(template, roles)
    for role in roles:
        if _UNSET.format(role) in chats:
            raise ValueError(f"chat_template writes {role}, but the recipe has none: set {role}")
    for token in sorted(tokens, key=len, reverse=True):
        if token.strip("<>[]|｜/") != token:  # A token "word" does not make "<|word|>" a token.
            source, chats = source.replace(token, " "), chats.replace(token, " ")
    if unknown := sorted({*_BARRED_MARKER.findall(source), *_MARKER.findall(chats)}):
        raise ValueError(
            f"chat_template writes {', '.join(unknown)}, which would be plain text: "
            "list such markers in special_tokens or added_tokens"
        )


def chat_settings(template: str, added_tokens: Sequence[str], roles: Roles) -> dict[str, Any]:
    """The tokenizer's settings under which a marker that a message quotes is plain text."""
    settings: dict[str, Any] = {"sanitize_control_tokens": True}
    # transformers protects the special tokens, and the added ones that it finds whole in the template's text.
    chats = _plain_chats(template, roles)
    markers = [token for token in added_tokens if token.strip() and (token in template or token in chats)]
    if any(marker not in template for marker in markers):
        settings["chat_control_tokens"] = markers
    return settings


def _plain_chats(template: str, roles: Roles) -> str:
    """What the template writes around empty messages. It may build markers, as in `'<|' + role + '|>'`."""
    # A role without a token stays undefined if the template tests for it, and so can do without it.
    variables: dict[str, Any] = {
        role: token or _UNSET.format(role)
        for role, token in roles.items()
        if token or not re.search(rf"if\b[^{{}}]*\b{role}|{role} *(\||or\b)", template)
    }
    written = []
    for speakers in _PLAIN_CHATS:
        chat = [{"role": speaker, "content": " "} for speaker in speakers]
        try:
            texts, _ = render_jinja_template(
                [chat], chat_template=template, add_generation_prompt=True, **variables
            )
        except Exception:  # A template may refuse a system message, or expect other content, in any way.
            continue
        written += texts
    return "\n".join(written)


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
