"""Keeping control tokens that a message quotes apart from those that the template writes."""

import re
from collections.abc import Iterable
from typing import Any

# Unicode sets these code points aside for a program's own use. `OPEN` and `CLOSE` enclose a quoted control
# token, and `HOLE` and `HOLE_END` enclose the number of a hole in a skeleton.
OPEN, CLOSE, HOLE, HOLE_END = RESERVED = "\ufdd0\ufdd1\ufdd2\ufdd3"
REASONING_TAG = re.compile(r"</?(?:\w+:)?think>|\[/?THINK\]")

Span = tuple[int, int]


class BadChat(ValueError):
    """The chat cannot be encoded, though others may be."""


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of the texts."""
    return "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)"


class ControlText:
    """Marks the control tokens that a message quotes, and finds the marks again in the rendered chat.

    Control tokens are the special tokens, and the added tokens that the tokenizer lists in
    `chat_control_tokens` or, if it has no list, that the template spells.

    A reply's own reasoning tags are not quotes: templates look for them, and the model has to write them.
    """

    def __init__(self, tokenizer: Any, template: str) -> None:
        listed = tokenizer.init_kwargs.get("chat_control_tokens")
        listed = getattr(tokenizer, "chat_control_tokens", listed)
        self.tokens = {
            text
            for token in tokenizer.added_tokens_decoder.values()
            if (text := token.content).strip()
            if token.special or text in (template if listed is None else listed)
        }
        self.pattern = re.compile(any_of(self.tokens))
        self.reasoning_tags = set(REASONING_TAG.findall(template))
        self._first_characters = {*RESERVED, *(text[0] for text in self.tokens | self.reasoning_tags)}
        self._marks = re.compile(f"{OPEN}({self.pattern.pattern}){CLOSE}|[{OPEN}{CLOSE}]")

    def may_be_in(self, text: str) -> bool:
        """Whether the text has a control token's first character, which is far quicker to seek."""
        return any(map(text.__contains__, self._first_characters))

    def marked(self, value: Any, is_reply: bool = False) -> Any:
        """A copy of JSON data with marks around each control token."""
        if isinstance(value, dict):
            return {self.marked(key): self.marked(item, is_reply) for key, item in value.items()}
        if isinstance(value, list):
            return [self.marked(item, is_reply) for item in value]
        if not (isinstance(value, str) and self.may_be_in(value)):
            return value
        if reserved := next(filter(value.__contains__, RESERVED), None):
            raise BadChat(f"the chat holds the noncharacter U+{ord(reserved):04X}")
        kept = self.reasoning_tags if is_reply else ()
        return self.pattern.sub(
            lambda found: found[0] if found[0] in kept else OPEN + found[0] + CLOSE, value
        )

    def blanked(self, text: str) -> str:
        """The rendered chat with filler over each quote, so that its control tokens are the template's."""
        return self._marks.sub(lambda found: OPEN * len(found[0]), text) if OPEN in text else text

    def unmarked(self, text: str, places: list[int]) -> tuple[str, list[int], list[Span]]:
        """The rendered chat without its marks, the `places` as they then lie, and the spans of the quotes.

        A template that cuts a message can leave one mark of a pair. That becomes an empty quote, so that
        the text on its two sides cannot join into a token.
        """
        quotes, removed, moved = [], 0, places.copy()
        for found in self._marks.finditer(text):
            start, length = found.start() - removed, len(found[1] or "")
            quotes.append((start, start + length))
            removed += len(found[0]) - length
            for index, place in enumerate(places):
                if place >= found.end():
                    moved[index] = place - removed
        return text.replace(OPEN, "").replace(CLOSE, ""), moved, quotes
