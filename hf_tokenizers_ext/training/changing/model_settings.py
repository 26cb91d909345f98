"""The settings in a model's configs that depend on its vocabulary: sizes, and the ids of tokens."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import transformers

from .id_map import OldIds

Assignment = tuple[object, str, Any]  # An assignment holds the arguments of `setattr`.

_SIZES = re.compile(r"_?vocab_size")
# A model can follow only while each of these sizes equals its `vocab_size`.
_TWIN_SIZES = re.compile(r"(src|tgt|decoder|text|output|unpadded)_vocab_size|vocab_size_per_layer_input")
# These settings give a meaning to a range of ids, or hash ids into another table.
_ARITHMETIC = re.compile(
    r"(vocab|image_token|audio_token)_offset|vocabulary_map|(additional|vision)_vocab_size"
    r"|ngram_vocab_size_\w+|encoder_hash_byte_group_vocab"
)
_IDS = re.compile(
    r"(?!t2u_|.*code(c|book)_).+_token_(ids?|index)"  # A speech model's codes are not tokens.
    r"|(bos|eos|pad|unk|mask)_index|(im|image|slice|point|seg|center)_\w+_id|newline_id"
    r"|force_words_ids|(lang|task)_to_id"
)
# These settings only suppress or weigh tokens, so an entry whose token is gone can be dropped.
_FILTERS = re.compile(r"(begin_)?suppress_tokens|bad_words_ids|sequence_bias")
# CLIP and its relatives take the highest id for the end of the text, and Whisper takes the last for times.
_HIGHEST_ID_MATTERS = re.compile(r"(x?clip(seg)?|groupvit|owl(vit|v2)|sam3_lite_text)_text_model|whisper")


@dataclass(frozen=True)
class Move:
    """A change of vocabulary for a model that has `rows` rows and will have `new_rows`."""

    old_ids: OldIds
    kept: dict[int, int]  # This maps the new id of each shared token to its old id.
    rows: int
    new_rows: int


def changed_settings(move: Move, config: Any, modules: Iterable[Any] = ()) -> list[Assignment]:
    """What must change in `config`, in the configs inside it, and in the copies that `modules` hold."""
    holders = {id(each): (each, floor) for each, floor in _nested(config, move.rows, floor=0)}
    for module in modules:
        own = vars(module).get("config")
        own_floor = holders[id(own)][1] if id(own) in holders else _floor(own, move.rows, 0)
        for held in own, vars(module).get("generation_config"):
            for each, floor in _nested(held, move.rows, own_floor):
                holders.setdefault(id(each), (each, floor))

    new_ids = {old: new for new, old in move.kept.items()}
    assignments: list[Assignment] = []
    for holder, floor in holders.values():
        kind = getattr(holder, "model_type", "")
        if _HIGHEST_ID_MATTERS.fullmatch(kind) and move.kept.get(len(move.old_ids) - 1) != max(new_ids):
            raise ValueError("it gives its highest ids a meaning, so no token may follow them")
        renumbering = _Renumbering(move, new_ids, floor)
        for name, value in vars(holder).items():
            if (new := renumbering.setting(name, value)) is not value and new != value:
                assignments.append((holder, name, new))
    return assignments


def apply(assignments: Iterable[Assignment]) -> None:
    for holder, name, value in assignments:
        setattr(holder, name, value)


def _nested(config: Any, rows: int, floor: int) -> Iterator[tuple[Any, int]]:
    """`config` and every config inside it, each with its floor."""
    if isinstance(config, transformers.PretrainedConfig | transformers.GenerationConfig):
        yield config, floor
        for value in vars(config).values():
            yield from _nested(value, rows, _floor(value, rows, floor))


def _floor(config: Any, rows: int, inherited: int) -> int:
    """The lowest id that means a token. A codec with another `vocab_size` has its own ids below that size."""
    size = getattr(config, "vocab_size", None)
    return inherited if not isinstance(size, int) else 0 if size == rows else size


@dataclass(frozen=True)
class _Renumbering:
    """Gives the new value of each setting of one config. Ids below `floor` are not tokens, and stay."""

    move: Move
    new_ids: dict[int, int]
    floor: int

    def setting(self, name: str, value: Any) -> Any:
        if not value and value != 0:
            return value
        if _SIZES.fullmatch(name) or _TWIN_SIZES.fullmatch(name):
            if value == self.move.rows:
                return self.move.new_rows
            if _TWIN_SIZES.fullmatch(name) and not self.floor:
                raise ValueError(f"its {name} differs from its vocab_size")
        if _ARITHMETIC.fullmatch(name) and value:
            raise ValueError(f"it computes with token ids, as its {name} shows")
        if _FILTERS.fullmatch(name):
            return type(value)(self._kept(value.items() if isinstance(value, dict) else value)) or None
        try:
            if name == "forced_decoder_ids":
                return [[position, self._moved(id_)] for position, id_ in value]
            return self._moved(value) if _IDS.fullmatch(name) else value
        except KeyError as gone:
            raise ValueError(
                f"its {name} holds the id {gone}, which has no token in the new vocabulary; "
                "unset it, or keep the token by giving it to add_tokens of the old tokenizer first"
            ) from None

    def _kept(self, entries: Iterable[Any]) -> Iterator[Any]:
        for entry in entries:
            with suppress(KeyError):
                yield self._moved(entry)

    def _moved(self, value: Any) -> Any:
        """`value` with every id in it replaced. Raises `KeyError` if one is gone."""
        if isinstance(value, dict):
            return {key: self._moved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._moved, value))
        if type(value) is not int or value < self.floor:
            return value
        if value < self.move.rows or value in self.new_ids:
            return self.new_ids[value]
        return value + self.move.new_rows - self.move.rows  # An id past the vocabulary stays past it.
