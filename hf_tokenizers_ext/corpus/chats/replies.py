"""Finding the replies in a rendered skeleton, for a template that does not mark them.

A reply starts where the prompt for it would end, and ends where the chat would if it were the last message.
Templates rewrite earlier turns, so only the text between a reply's holes and their neighbours is compared.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import takewhile

from .control_text import REASONING_TAG, BadChat, ControlText, Span
from .skeletons import NUMBERED_HOLE, Message, Skeleton, numbered_hole

Render = Callable[[list[Message], bool], str]  # The second argument asks for a generation prompt.

KEPT_GAPS = 4096
# A prompt may open or close the reasoning for the model, where a turn in the chat does otherwise.
_REASONING = re.compile(rf"(?:\s|{REASONING_TAG.pattern}|<\|channel>thought|<channel\|>)*")


def unknown_mask(reason: str) -> BadChat:
    return BadChat(
        f"the replies cannot be found in the rendered chat: {reason}; "
        "give a --chat-template that has {% generation %} around them"
    )


class ReplyFinder:
    def __init__(self, render: Render, control: ControlText) -> None:
        self._render, self._control = render, control
        self._units = re.compile(
            rf"{control.pattern.pattern}|{REASONING_TAG.pattern}|\w+|.", re.DOTALL
        ).findall
        # Equal text between equal roles is divided in one way, so few gaps need a rendering.
        self._known: dict[tuple[object, ...], int] = {}

    def spans(self, skeleton: Skeleton, text: str) -> list[Span]:
        messages, holes = skeleton.messages, list(NUMBERED_HOLE.finditer(text))
        owners = [skeleton.owners[int(hole[1])] for hole in holes]
        roles, spans = [*(message["role"] for message in messages), None], []
        for index in (index for index, role in enumerate(roles) if role == "assistant"):
            if index not in owners:
                raise BadChat(f"the template leaves out the reply in message {index + 1}")
            first = owners.index(index)
            stop = first + owners.count(index)
            if set(owners[first:stop]) != {index}:
                raise unknown_mask(f"the template mixes message {index + 1} with another")
            earlier, last = holes[first - 1] if first else None, holes[stop - 1]
            before = text[earlier.end() if earlier else 0 : holes[first].start()]
            after = text[last.end() : holes[stop].start() if stop < len(holes) else None]
            opening = self._once(self._opening, before, roles[index - 1], messages[:index], earlier)
            closing = self._once(self._closing, after, roles[index + 1], messages[: index + 1], last)
            spans.append((holes[first].start() - opening, last.end() + closing))
        return spans

    def _once(
        self,
        measure: Callable[..., int],
        gap: str,
        role: object,
        messages: list[Message],
        hole: re.Match[str] | None,
    ) -> int:
        if (length := self._known.get(key := (measure.__name__, gap, role))) is None:
            length = measure(gap, messages, hole[0] if hole else "")
            if len(self._known) < KEPT_GAPS:
                self._known[key] = length
        return length

    def _opening(self, gap: str, earlier: list[Message], hole: str) -> int:
        """How much of the text before a reply's first hole is the reply's."""
        if not self._can_be_asked:
            raise unknown_mask("the template has no generation prompt that a reply starts with")
        header = self._header if self._header.strip() else None
        with suppress(BadChat):  # Some templates cannot render a chat that has no question yet.
            prompt = self._tail(earlier, hole, is_prompt=True)
            shared = len(self._shared(prompt, gap))
            is_header_next = header and gap.startswith(header, shared)
            if earlier and _REASONING.fullmatch(prompt, shared) and not is_header_next:
                return len(gap) - shared
        if header and gap.count(header) == 1:
            return len(gap.partition(header)[2])
        raise unknown_mask(f"message {len(earlier) + 1} does not start with a generation prompt")

    def _closing(self, gap: str, so_far: list[Message], hole: str) -> int:
        """How much of the text after a reply's last hole is the reply's."""
        ending, token_at = self._tail(so_far, hole), self._control.pattern.match
        prompt = self._usual_prompt.strip()
        if not self._header and prompt in ending and prompt not in {"", *self._control.tokens}:
            raise unknown_mask("the template ends every chat with a prompt")
        shared = self._shared(ending, gap)
        closing = shared.rstrip()
        is_closed = any(map(closing.endswith, self._control.tokens))
        # GLM closes a turn by opening the next. gpt-oss closes its last turn with a token of its own.
        if not self._closes_turns or (not is_closed and token_at(ending, len(shared))):
            following = token_at(gap, len(gap) - len(gap[len(shared) :].lstrip()))
            return following.end() if following else len(closing)
        return len(closing)

    def _tail(self, messages: list[Message], hole: str, is_prompt: bool = False) -> str:
        text = self._render(messages, is_prompt)
        if hole not in text:
            raise unknown_mask("the template leaves out the last message of a chat")
        return text.rpartition(hole)[2] if hole else text

    def _shared(self, one: str, other: str) -> str:
        """The start that two texts have in common, in whole tokens and words."""
        pairs = zip(self._units(one), self._units(other), strict=False)
        return "".join(unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    @cached_property
    def _usual_chat(self) -> list[Message]:
        """A question and its reply. Some templates show only content that is a list of parts."""
        chat = Skeleton.of(("user", "assistant")).messages
        with suppress(BadChat):
            if numbered_hole(1) in self._render(chat, False):
                return chat
        return [each | {"content": [{"type": "text", "text": each["content"]}]} for each in chat]

    @cached_property
    def _usual_prompt(self) -> str:
        return self._tail(self._usual_chat[:1], numbered_hole(0), is_prompt=True)

    @cached_property
    def _usual_gap(self) -> str:
        return self._tail(self._usual_chat, numbered_hole(0)).partition(numbered_hole(1))[0]

    @cached_property
    def _header(self) -> str:
        """What the generation prompt adds, as far as a reply has it too, and without any reasoning."""
        question = self._shared(self._tail(self._usual_chat[:1], numbered_hole(0)), self._usual_prompt)
        added = self._shared(self._usual_prompt, self._usual_gap)[len(question) :]
        return REASONING_TAG.split(added)[0]

    @cached_property
    def _can_be_asked(self) -> bool:
        """Whether a prompt reaches up to the reply. Mistral's does, though it adds nothing to a question."""
        prompt, gap = self._usual_prompt, self._usual_gap
        shared = len(self._shared(prompt, gap))
        return bool(
            _REASONING.fullmatch(prompt, shared) and (self._header or _REASONING.fullmatch(gap, shared))
        )

    @cached_property
    def _closes_turns(self) -> bool:
        return bool(self._tail(self._usual_chat, numbered_hole(1)).strip())
