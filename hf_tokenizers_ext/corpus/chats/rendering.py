"""From a chat to its text, and the places of the replies and of quoted control tokens in it.

Jinja takes longer than encoding, so the work is done once for each shape of chat, on a skeleton. Where the
template is proved only to copy the texts, they are set into the rendered skeleton. Any other chat is rendered
once, and its replies are found by the control tokens that they follow and end with in the skeleton.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from jinja2 import TemplateSyntaxError
from transformers.utils.chat_template_utils import render_jinja_template

from ...speeding.chat_templates import quicken
from .control_text import CLOSE, OPEN, BadChat, ControlText, Span
from .dates import CLOCK, stopped_clock, with_stopped_clock
from .proofs import Prover
from .replies import ReplyFinder, unknown_mask
from .skeletons import ANY_TOOL, NUMBERED_HOLE, Message, Outliner, Shape, Skeleton, without_spacing

KEPT_SHAPES = 4096
# The white space around the messages of a longer chat seldom repeats, and a new shape costs five renderings.
SHORT_CHAT = 8
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_ESCAPED_MARK = json.dumps(OPEN).strip('"')


class Rendered(NamedTuple):
    """`edges` are the start and the end of each learned stretch in turn. All places count characters."""

    text: str
    edges: list[int]
    quotes: list[Span]


class _Landmark(NamedTuple):
    """An edge is at the end of occurrence `number` of `text`, which the chat has `total` times."""

    text: str
    number: int
    total: int


@dataclass(frozen=True)
class _Layout:
    """A rendered skeleton, cut at its holes and edges."""

    pieces: list[str]
    holes: list[tuple[int, int]]  # Each pair is the index of a piece and of the text that replaces it.
    edges: list[int]  # An edge is given as the number of pieces before it.
    landmarks: list[_Landmark]
    sought: set[str] | None  # `Prover.prove` explains this.

    def fits(self, texts: list[str]) -> bool:
        if not self.sought:
            return self.sought is not None
        return not any(map(OPEN.join(texts).__contains__, self.sought))

    def filled(self, texts: list[str]) -> tuple[str, list[int]]:
        pieces = self.pieces.copy()
        for place, number in self.holes:
            pieces[place] = texts[number]
        starts = [0, *accumulate(map(len, pieces))]
        return "".join(pieces), [starts[edge] for edge in self.edges]

    def edges_in(self, text: str) -> list[int]:
        ends = {mark: _ends_of(mark, text) for mark in {landmark.text for landmark in self.landmarks}}
        for mark, _, total in self.landmarks:
            if len(ends[mark]) != total:
                raise unknown_mask(f"{mark!r} does not show where one starts or ends")
        return [ends[mark][number] for mark, number, _ in self.landmarks]


def _ends_of(mark: str, text: str) -> list[int]:
    """The empty mark stands for the end of the chat."""
    return [found.end() for found in re.finditer(re.escape(mark), text)] if mark else [len(text)]


class ChatRenderer:
    """Renders with one template, whose clock shows `moment` if that is given. Threads may share it."""

    def __init__(self, tokenizer: Any, template: str, moment: datetime | None = None) -> None:
        try:
            self._prover = Prover(template)
        except TemplateSyntaxError as error:
            raise ValueError(f"the chat template is broken at line {error.lineno}: {error.message}") from None
        self._template, self._variables, self._moment = template, dict(tokenizer.special_tokens_map), moment
        quicken(self._ready_template())
        self._marks_replies = bool(_GENERATION_TAG.search(template))
        self._control = ControlText(tokenizer, template)
        self._outliner = Outliner(self._control)
        self._finders = [
            ReplyFinder(partial(self._text, tools), self._control) for tools in (None, [ANY_TOOL])
        ]
        self._layout = lru_cache(KEPT_SHAPES)(self._lay_out)

    def render(self, chat: Any, tools: list[Any] | None = None) -> Rendered:
        """Raises `BadChat` for what is no chat, is refused by the template, or has no certain mask."""
        messages, shape, texts, is_whole = self._outliner.outline(chat)
        if len(shape) > SHORT_CHAT and (common := without_spacing(shape)) != shape:
            with suppress(BadChat):  # The chat's own shape may need no landmarks.
                return self._rendered(self._layout(common, tools is not None), messages, tools)
        layout = self._layout(shape, tools is not None)
        if is_whole and layout.fits(texts):
            return self._unmarked(*layout.filled(texts))
        return self._rendered(layout, messages, tools)

    def _rendered(self, layout: _Layout, messages: list[Message], tools: Any) -> Rendered:
        text, edges = self._run(messages, tools := self._control.marked(tools))
        if _ESCAPED_MARK in text and OPEN in json.dumps([messages, tools], ensure_ascii=False):
            raise BadChat("the template escapes a text that quotes a control token")
        return self._unmarked(
            text, edges if self._marks_replies else layout.edges_in(self._control.blanked(text))
        )

    def _unmarked(self, text: str, edges: list[int]) -> Rendered:
        has_marks = OPEN in text or CLOSE in text
        return Rendered(*self._control.unmarked(text, edges)) if has_marks else Rendered(text, edges, [])

    def _lay_out(self, shape: Shape, has_tools: bool) -> _Layout:
        skeleton = Skeleton.of(shape)
        text, edges = self._run(skeleton.messages, [ANY_TOOL] if has_tools else None)
        _refuse_lost_calls(skeleton, text)
        if not self._marks_replies:
            edges = list(chain.from_iterable(self._finders[has_tools].spans(skeleton, text)))
        if not edges or edges != sorted(edges):
            raise unknown_mask("they overlap" if edges else "the template marks none")
        holes = list(NUMBERED_HOLE.finditer(text))
        cuts = sorted({0, len(text), *edges, *chain.from_iterable(hole.span() for hole in holes)})
        index_of = {cut: index for index, cut in enumerate(cuts)}
        variables = self._variables | ({CLOCK: stopped_clock(self._moment)} if self._moment else {})
        return _Layout(
            pieces=[text[start:stop] for start, stop in pairwise(cuts)],
            holes=[(index_of[hole.start()], int(hole[1])) for hole in holes],
            edges=[index_of[edge] for edge in edges],
            landmarks=[self._landmark(text, edge) for edge in edges],
            sought=None if has_tools else self._prover.prove(skeleton.messages, text, variables),
        )

    def _landmark(self, text: str, edge: int) -> _Landmark:
        """The text before an edge from the last control token on, or else from the last hole on."""
        mark = NUMBERED_HOLE.split(text[:edge])[-1] if edge < len(text) else ""
        mark = mark[max((token.start() for token in self._control.pattern.finditer(mark)), default=0) :]
        ends = _ends_of(mark, text)
        return _Landmark(mark, ends.index(edge), len(ends)) if edge in ends else _Landmark(mark, 0, -1)

    def _ready_template(self) -> str:
        """The clock is stopped before each rendering, because transformers may have dropped the sandbox."""
        return with_stopped_clock(self._template, self._moment) if self._moment else self._template

    def _text(self, tools: Any, messages: list[Message], is_prompt: bool) -> str:
        return self._run(messages, tools, is_prompt)[0]

    def _run(self, messages: list[Message], tools: Any, is_prompt: bool = False) -> tuple[str, list[int]]:
        """The text, and the edges that the template marks."""
        try:
            texts, spans = render_jinja_template(
                [messages],
                tools,
                chat_template=self._ready_template(),
                return_assistant_tokens_mask=self._marks_replies,
                add_generation_prompt=is_prompt,
                **self._variables,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise BadChat(f"the chat template fails: {error}") from None
        return texts[0], list(chain.from_iterable(spans[0])) if spans else []


def _refuse_lost_calls(skeleton: Skeleton, text: str) -> None:
    for number, message in enumerate(skeleton.messages, 1):
        calls = json.dumps(message.get("tool_calls"), ensure_ascii=False)
        if not all(hole[0] in text for hole in NUMBERED_HOLE.finditer(calls)):
            raise BadChat(f"the template leaves out a tool call of message {number}")
