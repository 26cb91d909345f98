"""The whole job: a tokenizer as data, and the stages that a chunk of text takes through it.

    "Hi there<s>"   gather → added tokens → normalize → added tokens that are normalized
    "Hi there" <s>  → pre-tokenize → safe cuts
    "Hi" " there"   → look up in the cache → the model, for the misses → assemble
    17250 612 1

A stage is one kernel, or a few, that read tables and write to the chunk. No code is made for a tokenizer.
`Plan.encode` calls the stages from Python. A usual chunk takes the same stages on a `Route`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

from ..jit.collector import paused_collector
from ..jit.compiler import ENTRY_POINTS
from ..jit.lazy_attributes import lazy
from ..models.model import Model, Spelling
from ..steps.added_tokens import Added, AddedTokens
from ..steps.decoders import Decoder
from ..steps.normalizers import Normalizer
from ..steps.patterns.scanners import Scanner
from ..steps.pre_tokenizers import PreTokenizer
from ..steps.safe_cuts import SafeCuts
from ..steps.segments import pre_tokens_to_segments, whole_segments
from ..steps.step import Cut
from ..steps.templates import NO_TEMPLATE, Template
from ..text.batch import TextBatch
from ..text.chunk import Chunk, Frame, Stage, assemble, calls_of
from ..text.gathering import load_chunk
from .alignment import Widths, number_characters
from .cache import fill_holes, look_up_pre_tokens, miss_everything
from .cut_rule import CutRule, TokenEdges, needs_origins
from .folding import ends_as_bytes, fold_spelling, looks_around
from .route import Route, follow_route
from .scheduling import Piece
from .workspace import Workspace, Workspaces


@dataclass(frozen=True)
class Preparation:
    """The steps that take text to pre-tokens, which is all that a trainer needs of a pipeline."""

    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()

    @property
    def normalizers_as_run(self) -> tuple[Normalizer, ...]:
        """A step that finds the start of the text by its offset needs the stock offsets for the stock ids."""
        if any(step.minds_origins for step in self.pre_tokenizers):
            return tuple(step.with_stock_offsets() for step in self.normalizers)
        return self.normalizers


@dataclass(frozen=True)
class Pipeline:
    """A tokenizer as immutable data: the parts of tokenizer.json, except for the added tokens."""

    normalizers: tuple[Normalizer, ...]
    pre_tokenizers: tuple[PreTokenizer, ...]
    model: Model
    template: Template = NO_TEMPLATE
    decoders: tuple[Decoder, ...] = ()

    def __post_init__(self) -> None:
        if any(step.spells_bytes for step in self.pre_tokenizers) and not self.is_byte_level:
            raise ValueError("after ByteLevel, a pre-tokenizer may split but not rewrite the text")
        if self.model.needs_byte_level and not self.is_byte_level:
            raise ValueError("byte-level BPE needs the pre-tokenizer ByteLevel")

    @property
    def preparation(self) -> Preparation:
        return Preparation(self.normalizers, self.pre_tokenizers)

    @property
    def is_byte_level(self) -> bool:
        return ends_as_bytes(self.pre_tokenizers)

    def with_stock_offsets(self) -> Self:
        """The pipeline that gives the stock backend's offsets even where those are wrong."""
        return replace(self, normalizers=tuple(step.with_stock_offsets() for step in self.normalizers))


def plan_stages(
    steps: Preparation, added: AddedTokens, plain: frozenset[int], cuts: SafeCuts | None
) -> list[Stage]:
    """The stages from gathered text to pre-tokens. The added tokens in `plain` are read as ordinary text."""
    planned = [added.raw.matcher(plain), *_normalizing(steps), added.normalized.matcher(plain)]
    last_split: Stage | None = None  # A split is held back until it is known what follows it.
    is_spelled = False
    for step in steps.pre_tokenizers:
        rewriter, splitter = step.rewriter(), step.byte_splitter() if is_spelled else step.splitter()
        is_spelled |= step.spells_bytes
        if rewriter or splitter:
            planned += [last_split, last_split and pre_tokens_to_segments, rewriter]
            last_split = splitter
    if isinstance(last_split, Scanner):
        planned += last_split.then(cuts)
    else:
        planned += [last_split or whole_segments, cuts]
    return [stage for stage in planned if stage is not None]


def _normalizing(steps: Preparation) -> list[Stage]:
    return [stage for step in steps.normalizers_as_run if (stage := step.rewriter())]


class SplitPlan:
    """Takes a chunk as far as its pre-tokens. It reuses `earlier`, the tables of a plan with equal steps."""

    def __init__(
        self,
        steps: Preparation,
        added: Mapping[int, Added],
        plain: frozenset[int] = frozenset(),
        cuts: SafeCuts | None = None,
        earlier: AddedTokens | None = None,
    ) -> None:
        self._steps, self._cuts = steps, cuts
        self._added = (earlier or AddedTokens()).changed_to(added, _normalizing(steps))
        self._stages = plan_stages(steps, self._added, plain, cuts)
        self._needs_origins = needs_origins(steps.normalizers, steps.pre_tokenizers)
        self.splits = any(step.splitter() for step in steps.pre_tokenizers)

    def split(self, chunk: Chunk, batch: TextBatch, piece: Piece, aligned: bool = False) -> None:
        load_chunk(chunk, batch, *piece)
        chunk.aligned = aligned = aligned or self._needs_origins
        if aligned:
            number_characters(chunk)
        for stage in self._stages:
            stage(chunk)

    def can_cut(self, before: str, after: str) -> bool:
        return self.cut_rule.cut(before, after) is not Cut.UNSAFE

    @lazy
    def cut_rule(self) -> CutRule:
        by_id, searches = self._added.by_id, (self._added.raw, self._added.normalized)
        raw, normalized = (
            TokenEdges([(text, by_id[id_]) for text, id_ in each.ids_by_text().items()]) for each in searches
        )
        return CutRule(self._steps.normalizers, self._steps.pre_tokenizers, raw, normalized, self._cuts)


def sought_tokens(model: Model, added: Mapping[int, Added]) -> Mapping[int, Added]:
    """The added tokens that a plan has to search for, because the model does not find them by itself."""
    if not (own := model.control_ids):
        return added
    return {id_: token for id_, token in added.items() if id_ not in own or looks_around(token)}


KEPT_PLANS = 4  # An engine keeps few plans, because each may have tables and caches of its own.

# Adding a token makes a new plan, which should not cost the model's tables and caches, nor the other tokens.
_compiled: WeakKeyDictionary[Model, dict[Spelling, Workspaces]] = WeakKeyDictionary()
_last_added: WeakKeyDictionary[Model, dict[Preparation, AddedTokens]] = WeakKeyDictionary()


class Plan(SplitPlan):
    """Takes a chunk to its ids."""

    @paused_collector()
    def __init__(self, pipeline: Pipeline, added: Mapping[int, Added], plain: frozenset[int]) -> None:
        model, steps = pipeline.model, (pipeline.normalizers, pipeline.pre_tokenizers)
        steps, spelling = fold_spelling(steps, model, added.values())
        banned, left = plain & model.control_ids, Preparation(*steps)
        kept = {} if banned else _compiled.setdefault(model, {})
        if spelling not in kept:
            kept.setdefault(spelling, Workspaces(model.encoder(spelling, banned)))
        self.workspaces, self.encoder = kept[spelling], kept[spelling].encoder
        self._is_random, earlier = model.is_random, _last_added.get(model, {}).get(left)
        super().__init__(left, sought_tokens(model, added), plain, self.encoder.cuts, earlier)
        _last_added[model] = {left: self._added}
        are_kernels = all(call[0] in ENTRY_POINTS for call in calls_of(*self._stages))
        self.has_route = are_kernels and not (model.is_random or self._needs_origins)

    def can_cut_aligned(self, before: str, after: str) -> bool:
        """Words must be numbered across the cuts, so they are all between words, or all inside one."""
        if any(step.shifts_offsets for step in self._steps.normalizers):
            return False
        cut = self.cut_rule.cut(before, after)
        if not self.encoder.has_words:
            return cut is Cut.HARMLESS and after[0] <= " " and not self._steps.normalizers
        return cut is (Cut.ENDS_PRE_TOKEN if self.splits else Cut.HARMLESS)

    @lazy
    def widths(self) -> Widths:
        return Widths(self.encoder)

    def encode(
        self, workspace: Workspace, batch: TextBatch, frame: Frame, piece: Piece, aligned: bool
    ) -> None:
        """Take some rows through all the stages from Python. Their ids are left in the workspace's chunk."""
        chunk, cache = workspace.chunk, workspace.cache
        chunk.whole_pre_tokens = aligned or self._is_random
        self.split(chunk, batch, piece, aligned)
        if workspace.scratch_capacity != chunk.capacity:
            workspace.fit_scratch(self.encoder)
        if self._is_random:
            self.encoder.sample(chunk, workspace.rng, workspace.scratch)
        else:
            for run, tables in workspace.before_cache:
                run(chunk, tables)
            if aligned and self.encoder.widths is None:
                miss_everything(chunk)
            else:
                look_up_pre_tokens(chunk, cache)
            encode_misses, tables = workspace.miss_call
            if chunk.miss_count and encode_misses(chunk, tables):
                chunk.lossy = True
                self.encoder.report_loss()
            fill_holes(chunk, cache)
            for run, tables in workspace.after_cache:
                run(chunk, tables)
        assemble(chunk, frame)
        chunk.whole_pre_tokens = False

    def follow_route(
        self, workspace: Workspace, batch: TextBatch, frame: Frame, first_row: int, stop_row: int
    ) -> int:
        """Do the work of `encode` in one kernel, for as many rows as need no Python. Returns the next row."""
        if not self.has_route:
            return first_row
        chunk, cache = workspace.chunk, workspace.cache
        if workspace.scratch_capacity != chunk.capacity:
            workspace.fit_scratch(self.encoder)
        if workspace.route is None or workspace.route_stages is not self._stages:
            cached = [(look_up_pre_tokens, cache), workspace.miss_call, (fill_holes, cache)]
            calls = [*calls_of(*self._stages), *workspace.before_cache, *cached, *workspace.after_cache]
            workspace.route, workspace.route_stages = Route(calls, chunk, cache), self._stages
        return follow_route(workspace.route, batch, frame, first_row, stop_row)
