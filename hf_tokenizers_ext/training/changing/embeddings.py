"""Moving a trained model to another vocabulary."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

import transformers
from transformers import PreTrainedTokenizerBase

from ...analysis.vocabulary import read_vocabulary
from ...formats.opening.door import AnyTokenizer, open_tokenizer
from .id_map import ID_MAP_FILE, OldIds, changes_of, composed, fingerprint, id_count
from .model_markers import Markers, check_reloading, markers_of
from .model_parts import match_tokens
from .model_settings import Move, apply, changed_settings

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # This import needs torch.

# A model's config records its vocabulary under this name, as the fingerprint. After a move from `old`, a plus
# sign and a checksum of the added tokens follow, because two tokenizers may differ in nothing else.
RECORD = "hftok_vocabulary"
# A model may have this many rows beyond its tokenizer's ids, or a tenth of a large vocabulary.
MAX_PADDING = 4096
ROUND = 64  # The size of a padded table is nearly always a multiple of this number.


@dataclass(frozen=True)
class Resized:
    """What `resize_embeddings` did."""

    tokenizer: PreTrainedTokenizerBase
    """The tokenizer to use and to save with the model."""
    kept: dict[int, int]
    """The old id of each token that kept its rows, by its new id."""
    parts: dict[int, list[int]]
    """For each other id, in ascending order, the old ids whose mean it starts from. These rows need training.

    An empty list stands for the mean of all rows. Rows of padding are not listed.
    """


class _Plan(NamedTuple):
    kept: dict[int, int]
    old_ids: OldIds
    record: str
    is_new: bool  # A model that has the vocabulary already keeps its padding.
    change_tokenizer: Callable[[], None] = lambda: None


def resize_embeddings(
    model: "PreTrainedModel",
    tokenizer: AnyTokenizer,
    pad_to_multiple_of: int | None = None,
    *,
    old: AnyTokenizer | None = None,
) -> Resized:
    """Change a transformers model, in place, to use the vocabulary of `tokenizer`. This needs torch.

    A token that both vocabularies have keeps its rows, however each spells it. Any other token starts from
    the mean of the old tokens that spell its text, or of all rows if there are none. The model works badly
    until the new rows are trained, which `adapt` does. The tables become new parameters, so make an
    optimizer afterwards.

    Every tensor with a row for each token is rearranged, including output biases, embeddings for each layer
    and DeepSeek V4's routing table. The token ids in the model, its configs and its generation config follow
    their tokens, and a suppressed or biased sequence is dropped if one of its tokens is gone. The config
    records the new vocabulary as `hftok_vocabulary`, so a second call changes nothing.

    `tokenizer` and `old` are each a fast tokenizer, a Hub id, a folder or a file. `old` is the tokenizer that
    the model has now. The model knows only the markers of `old`, so `tokenizer` is changed in place too. It
    gains the added tokens that it lacks, after its last id, and takes over the roles, the chat template, the
    tokens around a text, and the settings for padding and truncation.

    The result of `extend` or `prune` does without `old`, because its `id_map.json` lists the vocabularies
    that it came from. The model's is then recognized by the record, or else by the number of rows. A model
    may have up to 4,096 rows of padding, or a tenth of its vocabulary if that is more, and it may lack rows
    for its last added tokens. `pad_to_multiple_of` rounds the new number of rows up.

    If something cannot follow, a `ValueError` names it, and the model and the tokenizer stay as they were. A
    model is refused if:

    - its config needs a token that is gone;
    - it computes with ids, as Gemma 3n, Chameleon and Emu3 do;
    - its highest ids have a meaning, as in CLIP and Whisper, and other tokens would come after them;
    - it counts positions from the id of its padding token, as RoBERTa does, and that id would change;
    - its input and its output have different vocabularies;
    - one of its tables is quantized, offloaded or under an adapter.
    """
    from .model_tables import changed_tables  # This import needs torch.

    if pad_to_multiple_of is not None and pad_to_multiple_of < 1:
        raise ValueError(f"pad_to_multiple_of must be positive, not {pad_to_multiple_of}")
    tokenizer = open_tokenizer(tokenizer, "answers")
    # An adapter or a compiled model is a wrapper around the one that transformers built.
    model = next(each for each in model.modules() if isinstance(each, transformers.PreTrainedModel))
    configs = model.config, model.config.get_text_config()
    rows = getattr(configs[1], "vocab_size", None)
    if not isinstance(rows, int):
        raise ValueError(f"cannot resize {type(model).__name__}: its config has no vocab_size for text")

    recorded = getattr(configs[0], RECORD, None) or getattr(configs[1], RECORD, None) or ""
    if old is None:
        plan = _plan_from_history(tokenizer, recorded, rows)
    else:
        plan = _plan_from_old(open_tokenizer(old, "answers"), tokenizer, recorded, rows)
    size = len(plan.old_ids) if plan.is_new else max(len(plan.old_ids), rows)
    old_ids = plan.old_ids + [[row] for row in range(len(plan.old_ids), size)]
    kept = plan.kept | {row: row for row in range(len(plan.old_ids), size)}
    move, assignments = Move(old_ids, kept, rows, size + -size % (pad_to_multiple_of or 1)), []
    if plan.is_new or move.new_rows != rows:
        try:
            assignments = changed_settings(move, model.config, model.modules()) + changed_tables(move, model)
        except ValueError as reason:
            raise ValueError(f"cannot resize {type(model).__name__}: {reason}") from reason.__cause__

    plan.change_tokenizer()
    apply([*assignments, *((config, RECORD, plan.record) for config in configs)])
    kept = {new_id: old_id for new_id, old_id in sorted(plan.kept.items()) if old_id < rows}
    parts = {
        id_: [part for part in ids if part < rows] for id_, ids in enumerate(plan.old_ids) if id_ not in kept
    }
    return Resized(tokenizer, kept, parts)


def _plan_from_history(tokenizer: PreTrainedTokenizerBase, recorded: str, rows: int) -> _Plan:
    history = _History(tokenizer)
    if not history.changes:
        raise ValueError(
            f"this tokenizer has no {ID_MAP_FILE}, so it is not the result of extend or prune: "
            "pass the tokenizer that the model has now as `old`"
        )
    pending = history.changes[history.step_of(recorded.partition("+")[0], rows) :]
    old_ids = composed(pending, history.sizes[-1])
    return _Plan(_kept_in(old_ids), old_ids, history.names[-1], is_new=bool(pending))


def _plan_from_old(
    old: PreTrainedTokenizerBase, new: PreTrainedTokenizerBase, recorded: str, rows: int
) -> _Plan:
    for each in old, new:
        if not each.is_fast:
            raise ValueError(
                f"{type(each).__name__} is not a fast tokenizer, so its tokens cannot be matched"
            )
    source, names = read_vocabulary(old), _History(new).renamed_since(old)
    markers, trial = Markers(old, source, read_vocabulary(new), names), deepcopy(new)
    markers.give_to(trial)
    if markers_of(trial) != markers_of(new):
        check_reloading(trial)

    record = f"{fingerprint(trial)}+{crc32(ascii(sorted(trial.get_added_vocab().items())).encode()):08x}"
    name = recorded.partition("+")[0]
    has_old = name in _names_of(old)
    if recorded == record or (not has_old and name in _names_of(trial)):
        old_ids = composed([], id_count(trial))
        return _Plan(_kept_in(old_ids), old_ids, record, False, lambda: markers.give_to(new))
    if recorded and not has_old:
        raise ValueError(
            f"`old` is not the model's tokenizer: its config has {RECORD} = {recorded!r}, "
            f"but the vocabulary of `old` is {fingerprint(old)!r}"
        )
    size = id_count(old)
    if not source.added_ids.issuperset(range(rows, size)) or not (recorded or _may_be_padding(rows, size)):
        raise ValueError(f"`old` is not the model's tokenizer: it has {size:,} ids for {rows:,} embeddings")
    return _Plan(*match_tokens(old, source, trial, names), record, True, lambda: markers.give_to(new))


def _names_of(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The records that stand for its vocabulary. Renaming can change the fingerprint, but not the map."""
    return [fingerprint(tokenizer), *(change.new_vocabulary for change in changes_of(tokenizer)[-1:])]


def _kept_in(old_ids: OldIds) -> dict[int, int]:
    """The old id of each kept token. A new token can have one part too, but it comes later."""
    new_ids = {ids[0]: new_id for new_id, ids in reversed(list(enumerate(old_ids))) if len(ids) == 1}
    return {new_id: old_id for old_id, new_id in new_ids.items()}


def _may_be_padding(rows: int, size: int) -> bool:
    return rows - size <= max(MAX_PADDING, size // 10)


class _History:
    """A tokenizer's vocabularies, each known by its step: the number of changes that led to it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.changes, self._added = changes_of(tokenizer), tokenizer.added_tokens_decoder
        last = [change.new_vocabulary for change in self.changes[-1:]]
        self.names = [*(change.old_vocabulary for change in self.changes), *last]
        self.sizes = [*(change.old_size for change in self.changes), id_count(tokenizer)]

    def renamed_since(self, old: PreTrainedTokenizerBase) -> dict[str, str]:
        """The new spelling of each added token that was renamed, if the tokenizer descends from `old`."""
        if (name := fingerprint(old)) not in self.names:
            return {}
        kept = _kept_in(composed(self.changes[self.names.index(name) :], self.sizes[-1]))
        before, present = old.added_tokens_decoder, {token.content for token in self._added.values()}
        return {
            before[kept[id_]].content: token.content
            for id_, token in self._added.items()
            if kept.get(id_) in before and before[kept[id_]].content not in present
        }

    def step_of(self, recorded: str, rows: int) -> int:
        """The step of the vocabulary that a model has, from its record or else from its number of rows."""
        steps = {name: step for step, name in enumerate(self.names)}
        steps |= {change.new_vocabulary: step for step, change in enumerate(self.changes, 1)}
        step = steps.get(recorded) if recorded else self._step_by_size(rows)
        if step is None:
            doubt = (
                f"the model has the vocabulary {recorded!r}, which this tokenizer was not made from"
                if recorded
                else f"the model's {rows:,} embeddings do not tell which vocabulary it has"
            )
            choices = ", or ".join(map("{!r} for the one of {:,} ids".format, self.names, self.sizes))
            raise ValueError(
                f"{doubt}; pass its tokenizer as `old`, or set model.config.{RECORD} to {choices}"
            )
        if not self._has_enough(step, rows):
            raise ValueError(
                f"the model has {rows:,} embeddings for a vocabulary of {self.sizes[step]:,} ids"
            )
        return step

    def _step_by_size(self, rows: int) -> int | None:
        """A model without a record is most often the original, but may be trained on a later vocabulary."""
        earlier = self.sizes[:-1]
        if rows % ROUND and rows in self.sizes:
            return earlier.index(rows) if rows in earlier else None
        fitting = [
            step
            for step, size in enumerate(earlier)
            if _may_be_padding(rows, size) and self._has_enough(step, rows)
        ]
        closest = min(fitting, key=lambda step: abs(rows - earlier[step]), default=None)
        return closest if fitting[:1] == [closest] else None

    def _has_enough(self, step: int, rows: int) -> bool:
        """Only added tokens may lack a row, as the last one does in Gemma 3 and Llama 3.2 Vision."""
        if rows >= self.sizes[step]:
            return True
        old_ids = composed(self.changes[step:], self.sizes[-1])
        added = {old for id_ in self._added for old in old_ids[id_]}
        return added.issuperset(range(rows, self.sizes[step]))
