"""Making a tokenizer's chat and response templates follow the tokens that are renamed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from transformers import PreTrainedTokenizerBase

from ...corpus.chats.dates import with_stopped_clock

_JINJA_SYNTAX = re.compile(r"""['"\\\r\n]|\{[{%#]|[}%#]\}|\{$""")
_CALL = {"type": "function", "function": {"name": "f", "arguments": {"x": 1}}, "id": "123456789"}
_TURNS = [{"role": role, "content": "…"} for role in ("user", "assistant", "user")]
_CHATS: list[list[dict[str, Any]]] = [
    _TURNS,
    [{"role": "system", "content": "…"}, *_TURNS[:2]],
    [_TURNS[0], _TURNS[1] | {"tool_calls": [_CALL]}, {"role": "tool", "content": "…"}],
]


def spelled_by_templates(tokenizer: PreTrainedTokenizerBase) -> set[str]:
    """The added tokens that the chat templates write."""
    tokens = _Tokens(tokenizer.get_added_vocab(), {})
    sources = _chat_templates(tokenizer).values()
    texts = [*sources, *(text for source in sources for text in _rendered(tokenizer, source))]
    return {token for text in texts for token in tokens.plain.findall(text or "")}


def follow_names(
    old: PreTrainedTokenizerBase, new: PreTrainedTokenizerBase, names: Mapping[str, str]
) -> None:
    """Give `new` the templates of `old`, with each token `name` spelled `names[name]`."""
    if not (names := {before: after for before, after in names.items() if before != after}):
        return
    tokens = _Tokens([*old.get_added_vocab(), *names], names)
    if templates := _chat_templates(old):
        renamed = {name: _chat_template(source, tokens, old, new) for name, source in templates.items()}
        new.chat_template = renamed if isinstance(old.chat_template, dict) else renamed["default"]
    # transformers 4 has no `response_template` attribute, but saves the setting again.
    if response := getattr(old, "response_template", old.init_kwargs.get("response_template")):
        new.response_template = _response_template(response, tokens)


class _Tokens:
    """Finds added tokens as encoding does, the longest first, so that a name inside another is left alone."""

    def __init__(self, tokens: Iterable[str], names: Mapping[str, str]) -> None:
        self.names, self._tokens = names, sorted(set(tokens), key=len, reverse=True)
        self.plain = re.compile("|".join(map(re.escape, self._tokens)) or "(?!)")

    def in_text(self, text: str) -> str:
        """The text with the new names."""
        return self.plain.sub(lambda found: self.names.get(found[0], found[0]), text)

    def in_pattern(self, pattern: str) -> str:
        """The regular expression with the new names. In it, a token's punctuation may be escaped."""

        def renamed(found: re.Match[str]) -> str:
            token = re.sub(r"\\(.)", r"\1", found[0])
            return re.escape(self.names[token]) if token in self.names else found[0]

        spellings = re.compile("|".join("".join(map(_in_a_pattern, token)) for token in self._tokens))
        rest = spellings.sub(" ", re.sub(r"\(\?P?<\w+>", "(", pattern))
        for name in self.names:
            if (core := re.search(r"\w(.*\w)?", name)) and re.search(rf"\b{re.escape(core[0])}\b", rest):
                raise ValueError(_put_together("response", repr(name)))
        return re.sub(rf"\(\?P?<\w+>|{spellings.pattern}", renamed, pattern)


def _in_a_pattern(character: str) -> str:
    if character.isalnum():
        return character
    return (r"\\" if character in r"\.^$*+?[|()" else r"\\?") + re.escape(character)


def _put_together(kind: str, what: str) -> str:
    return f"the {kind} template puts {what} together from pieces; edit it to spell the token whole"


def _chat_templates(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    given = tokenizer.chat_template or {}
    return given if isinstance(given, dict) else {"default": given}


def _chat_template(
    source: str, tokens: _Tokens, old: PreTrainedTokenizerBase, new: PreTrainedTokenizerBase
) -> str:
    for name in tokens.names.keys() & tokens.plain.findall(source):
        if _JINJA_SYNTAX.search(tokens.names[name]):
            raise ValueError(
                f"the chat template cannot spell {tokens.names[name]!r}, which has Jinja's syntax"
            )
    renamed = tokens.in_text(source)
    # Phi-3's template writes `'<|' + message.role + '|>'`, which only rendering shows.
    for before, after in zip(_rendered(old, source), _rendered(new, renamed), strict=True):
        if before is not None and after != tokens.in_text(before):
            left = [name for name in tokens.names if name in (after or "")] or list(tokens.names)
            raise ValueError(_put_together("chat", " or ".join(map(repr, left))))
    return renamed


def _rendered(tokenizer: PreTrainedTokenizerBase, source: str) -> Iterator[str | None]:
    """A few chats as the template renders them at a fixed date, with None for each that it refuses."""
    for chat in _CHATS:
        try:
            template = with_stopped_clock(source, datetime(2000, 1, 1))
            yield tokenizer.apply_chat_template(
                chat, chat_template=template, tokenize=False, add_generation_prompt=True
            )
        except Exception:  # A template may raise anything.
            yield None


def _response_template(value: Any, tokens: _Tokens, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _response_template(item, tokens, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_response_template(item, tokens, key) for item in value]
    if isinstance(value, str):
        return tokens.in_pattern(value) if key.endswith("_pattern") else tokens.in_text(value)
    return value
