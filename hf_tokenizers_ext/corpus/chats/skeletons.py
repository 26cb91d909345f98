"""A chat as a shape, which many chats share, and the texts that fill its holes.

The reply `<think>\\nHm.\\n</think>Yes. ` has the shape `<think>\\n□\\n</think>□ `. A hole's text is never
empty, and has no white space at its ends, so trimming a message changes only the shape.
"""

import json
import re
from itertools import count
from typing import Any, NamedTuple

from .control_text import HOLE, HOLE_END, BadChat, ControlText, any_of

ROLES = ("system", "developer", "user", "assistant", "tool")
NUMBERED_HOLE = re.compile(f"{HOLE}([0-9]+){HOLE_END}")
_SPACED_HOLE = re.compile(rf'{{"role": "(\w+)", "content": "(?: |\\[nrt])*{HOLE}(?: |\\[nrt])*"}}')
ANY_TOOL = {
    "type": "function",
    "function": {
        "name": "f",
        "description": "Does it.",
        "parameters": {"type": "object", "properties": {"a": {"type": "string", "description": "What."}}},
    },
}

Message = dict[str, Any]
Shape = tuple[str, ...]  # A message is given as JSON, or as its role if its content is a single hole.


class Outline(NamedTuple):
    """`is_whole` says that shape and texts are all there is to the chat. Tool calls are only sketched."""

    messages: list[Message]
    shape: Shape
    texts: list[str]
    is_whole: bool


class Skeleton(NamedTuple):
    """Messages with a number in each hole. `owners[n]` is the index of the message that has hole n."""

    messages: list[Message]
    owners: list[int]

    @classmethod
    def of(cls, shape: Shape) -> "Skeleton":
        messages, owners, numbers = [], [], count()
        for index, part in enumerate(shape):
            part = _as_json({"role": part, "content": HOLE}) if part in ROLES else part
            messages.append(json.loads(re.sub(HOLE, lambda _: numbered_hole(next(numbers)), part)))
            owners += [index] * part.count(HOLE)
        return cls(messages, owners)


def without_spacing(shape: Shape) -> Shape:
    """The shape that the chat would have without the white space around its plain messages."""
    return tuple(found[1] if (found := _SPACED_HOLE.fullmatch(part)) else part for part in shape)


def numbered_hole(number: int) -> str:
    return f"{HOLE}{number}{HOLE_END}"


def _as_json(message: Message) -> str:
    return json.dumps(message, ensure_ascii=False)


class Outliner:
    """Checks a chat, marks its quotes, and takes it apart."""

    def __init__(self, control: ControlText) -> None:
        self._control = control
        self._at_tags = re.compile(f"({any_of(control.reasoning_tags)})").split

    def outline(self, given: Any) -> Outline:
        if not isinstance(given, list):
            raise BadChat(f"a chat is a list of messages, not {given!r:.40}")
        messages, shape, texts, call_ids = [], [], [], dict[str, str]()
        is_whole, has_reply, may_have_control = True, False, self._control.may_be_in
        for message in given:
            if not isinstance(message, dict) or "role" not in message:
                raise BadChat(f"a message is an object with a 'role' and a 'content', not {message!r:.60}")
            role, text = message["role"], message.get("content", "")
            if role not in ROLES:
                raise BadChat(f"the role {role!r:.40} is none of {', '.join(ROLES)}")
            has_reply |= role == "assistant"
            is_one_hole = len(message) == 2 and type(text) is str and text and text.strip() == text
            if is_one_hole and not may_have_control(text):
                shape.append(role)
                texts.append(text)
            else:
                message = self._checked(message)
                sketch, is_exact = self._sketch(message, texts, call_ids)
                shape.append(role if sketch == {"role": role, "content": HOLE} else _as_json(sketch))
                is_whole &= is_exact
            messages.append(message)
        if not has_reply:
            raise BadChat("the chat has no reply, so there is nothing to learn from it")
        return Outline(messages, tuple(shape), texts, is_whole)

    def _checked(self, message: Message) -> Message:
        if message.get("weight") not in (None, 1):
            raise BadChat("a message has a 'weight', but every reply is learned alike")
        is_reply = message["role"] == "assistant"
        message = self._control.marked({k: v for k, v in message.items() if v is not None}, is_reply)
        content, calls = message.get("content"), message.get("tool_calls", [])
        if not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
            raise BadChat(f"'tool_calls' is a list of objects, not {calls!r:.40}")
        if _are_text_parts(content):
            joined = self._control.blanked("".join(part["text"] for part in content))
            if not set(self._control.pattern.findall(joined)) <= self._control.reasoning_tags:
                raise BadChat("the parts of a message join into a control token")
        elif not (isinstance(content, str) or message["role"] == "tool" or (calls and content is None)):
            raise BadChat(f"the 'content' of a message is text or a list of text parts, not {content!r:.60}")
        return message

    def _sketch(self, message: Message, texts: list[str], call_ids: dict[str, str]) -> tuple[Message, bool]:
        """The message with holes, and whether filling them would give it back. `texts` gains their texts."""

        def call_id(given: Any) -> str:
            return call_ids.setdefault(str(given), f"{len(call_ids):09}")  # Mistral wants nine characters.

        sketch, is_exact, first_text = dict(message), True, len(texts)
        for key, value in message.items():
            if key == "role" or isinstance(value, bool) or value == []:
                continue
            if key == "tool_calls":
                sketch[key], is_exact = [_any_call(call, call_id) for call in value], False
                texts += [""] * len(value)
            elif key == "tool_call_id":
                sketch[key], is_exact = call_id(value), False
            elif key == "name":
                sketch[key], is_exact = "f", False
            elif isinstance(value, str):
                sketch[key] = self._with_holes(value, texts)
            elif _are_text_parts(value):
                sketch[key] = [part | {"text": self._with_holes(part["text"], texts)} for part in value]
            elif key == "content":
                sketch[key], is_exact = {"a": HOLE} if isinstance(value, dict) else [{"a": HOLE}], False
                texts.append("")
        if len(texts) == first_text and message["role"] != "system":  # A hole shows where the turn is.
            sketch["content"] = (
                [{"type": "text", "text": HOLE}] if _are_text_parts(sketch.get("content")) else HOLE
            )
            texts.append("")
            is_exact = False
        return sketch, is_exact

    def _with_holes(self, text: str, texts: list[str]) -> str:
        pieces = self._at_tags(text) if self._control.reasoning_tags else [text]
        for index in range(0, len(pieces), 2):
            if core := pieces[index].strip():
                texts.append(core)
                pieces[index] = pieces[index].replace(core, HOLE, 1)
        return "".join(pieces)


def _are_text_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
        for part in content
    )


def _any_call(call: Message, call_id: Any) -> Message:
    """A call of `ANY_TOOL` in the same form, with a hole for its argument."""
    function = call.get("function", call)
    is_text = isinstance(function, dict) and isinstance(function.get("arguments"), str)
    sketch: Message = {"name": "f", "arguments": _as_json({"a": HOLE}) if is_text else {"a": HOLE}}
    sketch = {"type": "function", "function": sketch} if "function" in call else sketch
    return sketch | {"id": call_id(call["id"])} if "id" in call else sketch
