"""Respelling a model's table once, in place of every text.

Many pipelines rewrite all of the text just before the model: each byte as a printable character, or each
space as `▁`. We take the rewriting out, and the model's encoder reads its tokens the other way round.
Where that would change any id, the rewriting runs as the file says.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, dropwhile

from ..models.model import Model, Spelling
from ..steps.added_tokens import Added
from ..steps.normalizers import Normalizer, Prepend, Replace
from ..steps.pre_tokenizers import ByteLevel, Metaspace, PreTokenizer, Split, WhitespaceSplit
from ..steps.replacing import byte_speller
from ..steps.segments import pre_tokens_to_segments, whole_segments
from ..steps.space_marks import SpaceMark, holds_mark, take_spaces
from ..steps.step import Cut
from ..text.chunk import Call, Chunk, InTurn, KernelStage, Stage, ask_for_room, calls_of

Steps = tuple[tuple[Normalizer, ...], tuple[PreTokenizer, ...]]


@dataclass(frozen=True)
class MarksToSpaces(Normalizer, PreTokenizer):
    """Turns a text's own marks into spaces, since a folded table takes the two for one character."""

    mark: str

    def rewriter(self) -> Stage:
        return SpaceMark(self.mark).to_spaces

    def cut(self, before: str, after: str) -> Cut:
        return Cut.UNSAFE if self.mark in before + after else Cut.HARMLESS


class _SpacedSplit:
    def __init__(self, split: Stage, mark: SpaceMark, splits_at_marks: bool) -> None:
        # Room is made first, because a chunk that grows keeps no pre-tokens.
        self._split = KernelStage((ask_for_room, 2, 0), *calls_of(split))
        self._mark, space = mark, SpaceMark(" ")
        last = space.split if splits_at_marks else whole_segments
        self._in_full = InTurn([pre_tokens_to_segments, mark.to_spaces, space.prefix, last])

    def calls(self) -> list[Call]:
        return [*self._split.calls(), (holds_mark, self._mark), (take_spaces,)]

    def __call__(self, chunk: Chunk) -> None:
        self._split(chunk)
        (self._in_full if holds_mark(chunk, self._mark) else take_spaces)(chunk)


@dataclass(frozen=True)
class _SpacedWords(WhitespaceSplit):
    """`WhitespaceSplit` and a folded `Metaspace`, as in T5. Most words can take the space before them."""

    mark: str
    splits: bool

    def splitter(self) -> Stage:
        return _SpacedSplit(super().splitter(), SpaceMark(self.mark), self.splits)

    def cut(self, before: str, after: str) -> Cut:
        # Inside a word, the second half would get a mark of its own.
        return cut if (cut := super().cut(before, after)) is Cut.ENDS_PRE_TOKEN else Cut.UNSAFE


class _ByteLevelSplit(ByteLevel):
    spells_bytes = False


class _ByteLevelSpelling(PreTokenizer):
    def rewriter(self) -> Stage:
        return byte_speller()


def ends_as_bytes(steps: Sequence[PreTokenizer]) -> bool:
    """Whether one step spells the text in the byte-level alphabet, and later ones only split it by a rule."""
    spelled = list(dropwhile(lambda step: not step.spells_bytes, steps))
    return bool(spelled) and all(
        step.rule() and not (step.spells_bytes or step.rewriter()) for step in spelled[1:]
    )


def fold_spelling(steps: Steps, model: Model, added: Iterable[Added]) -> tuple[Steps, Spelling]:
    """The steps that are left to run, and what the table takes over."""
    normalizers, pre_tokenizers = steps
    if ends_as_bytes(pre_tokenizers) and model.can_fold(spelling := Spelling(is_byte_level=True)):
        return steps, spelling
    pre_tokenizers = tuple(chain.from_iterable(map(_written_out, pre_tokenizers)))

    def can_fold(mark: str) -> bool:
        return len(mark) == 1 and mark != " " and model.can_fold(Spelling(space=mark))

    match normalizers, pre_tokenizers:
        case _, [*earlier, WhitespaceSplit(), Metaspace(mark, "always", splits)] if can_fold(mark):
            return (normalizers, (*earlier, _SpacedWords(mark, splits))), Spelling(space=mark)
        case _, [*earlier, Metaspace(mark) as last] if can_fold(mark):
            folded = (*earlier, MarksToSpaces(mark), replace(last, replacement=" "))
            return (normalizers, folded), Spelling(space=mark)
        # Llama 2 and Gemma replace every space, after which a split on spaces does nothing.
        case [*first, Replace({"String": " "}, mark)], [] | [Split(" ", invert=False)] if can_fold(mark):
            # A token that looks at the text beside it would tell a space from a mark.
            if not any(looks_around(token) for token in added if token.normalized):
                if first[-1:] == [Prepend(mark)]:
                    first[-1] = Prepend(" ")
                return ((*first, MarksToSpaces(mark)), ()), Spelling(space=mark)
    return (normalizers, pre_tokenizers), Spelling()


def looks_around(token: Added) -> bool:
    """Whether the text beside an added token decides how it matches."""
    return token.lstrip or token.rstrip or token.single_word


def _written_out(step: PreTokenizer) -> tuple[PreTokenizer, ...]:
    return (_ByteLevelSplit(**step.to_json()), _ByteLevelSpelling()) if step.spells_bytes else (step,)
