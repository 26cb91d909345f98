"""Fitting a model to an extended or pruned tokenizer, from whichever earlier vocabulary it has."""

from typing import TYPE_CHECKING

import transformers
from transformers import PreTrainedTokenizerBase

from ...formats.opening.door import AnyTokenizer, open_tokenizer
from .id_map import ID_MAP_FILE, changes_of, composed, id_count
from .model_settings import Move, apply, changed_settings

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # brings torch

RECORD = "hftok_vocabulary"  # in a model's config: the fingerprint of the vocabulary that it has
MAX_PADDING = 4096  # rows beyond the tokenizer's ids, or a tenth more in a large vocabulary
ROUND = 64  # a padded table is nearly always a multiple of this


def resize_embeddings(
    model: "PreTrainedModel", tokenizer: AnyTokenizer, pad_to_multiple_of: int | None = None
) -> None:
    """Change a transformers model, in place, to use `tokenizer`, the result of `extend` or `prune`.

    The model may have any vocabulary that `tokenizer` descends from. Its config records the new one, so a
    second call changes nothing. A kept token keeps its rows, a new one gets the mean of the rows of its
    parts, and the token ids in the configs follow their tokens.

    Raises:
        ValueError: If the model cannot follow. It is then as it was.
    """
    if pad_to_multiple_of is not None and pad_to_multiple_of < 1:
        raise ValueError(f"pad_to_multiple_of must be positive, not {pad_to_multiple_of}")
    history = _History(open_tokenizer(tokenizer, "answers"))
    # An adapter or a compiled model is a wrapper around the one that transformers built.
    model = next(each for each in model.modules() if isinstance(each, transformers.PreTrainedModel))
    configs = model.config, model.config.get_text_config()
    rows = getattr(configs[1], "vocab_size", None)
    if not isinstance(rows, int):
        raise ValueError(f"cannot resize {type(model).__name__}: its config has no vocab_size for text")

    recorded = getattr(configs[0], RECORD, None) or getattr(configs[1], RECORD, None)
    pending = history.changes[history.step_of(recorded, rows) :]
    size = history.sizes[-1] if pending else max(history.sizes[-1], rows)
    new_rows = size + -size % (pad_to_multiple_of or 1)
    if pending or new_rows != rows:
        _move(model, Move(composed(pending, size), rows, new_rows))
    for config in configs:
        setattr(config, RECORD, history.names[-1])


def _move(model: "PreTrainedModel", move: Move) -> None:
    """Give the model any vocabulary. Everything that can fail comes before the first assignment."""
    from .model_tables import changed_tables  # brings torch

    try:
        assignments = [*changed_settings(move, model.config, model.modules()), *changed_tables(move, model)]
    except ValueError as reason:
        raise ValueError(f"cannot resize {type(model).__name__}: {reason}") from reason.__cause__
    apply(assignments)


class _History:
    """A tokenizer's vocabularies, each known by its step: the number of changes that led to it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.changes, self._added = changes_of(tokenizer), tokenizer.added_tokens_decoder.keys()
        if not self.changes:
            raise ValueError(f"this tokenizer has no {ID_MAP_FILE}: pass the result of extend or prune")
        self.names = [*(change.old_vocabulary for change in self.changes), self.changes[-1].new_vocabulary]
        self.sizes = [*(change.old_size for change in self.changes), id_count(tokenizer)]

    def step_of(self, recorded: str | None, rows: int) -> int:
        """Which vocabulary a model has."""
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
                f"{doubt}; if it has one of this tokenizer's, set model.config.{RECORD} to {choices}"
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
            if rows - size <= max(MAX_PADDING, size // 10) and self._has_enough(step, rows)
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
