"""BPE that starts from characters: sentencepiece's kind, and any with a prefix, a suffix or an unknown token.

A pre-token is first spelled as symbols, and these are then merged as in bpe_merging.py. With the suffix
`</w>` and byte fallback off, "aé" starts as `a`, `é</w>`. A character without a token becomes its bytes,
or else the unknown token.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..jit.compiler import inlined, kernel
from ..jit.intrinsics import LANES, copy_items, trailing_zeros, without_lowest_bit
from ..jit.structs import Int32s, Struct
from ..steps.safe_cuts import SafeCuts
from ..steps.step import Json
from ..text.byte_alphabet import ALPHABET
from ..text.chunk import Call, Chunk
from ..text.perfect_table import HALF_KEY_BITS, MISSING, PerfectTable, look_up
from ..text.rng import Rng, sample_pre_tokens
from ..text.trie import Strings, Trie, longest_match
from ..text.utf8 import FIRST_NON_ASCII, SPACE, read_character
from .bpe import CHARACTER_OPTIONS, Bpe, cuts_between_merges, merge_tables, read_merges, warn_of_loss
from .bpe_merging import (
    GROUP,
    SHORT_PRE_TOKEN,
    Merges,
    Symbols,
    merge_in_turns,
    merge_tree,
    merge_tree_at_random,
    plant_symbols,
    start_short_symbols,
)
from .model import BYTE_TOKENS, Encoder, Model, Spelling, check_encodable

_CONTINUES, _CLOSES = 1, 2  # A prefix or a suffix marks these two places of a character in its pre-token.
_NEVER_IN_TEXT = frozenset((0xC0, 0xC1, *range(0xF5, 0x100)))


@dataclass(frozen=True, eq=False)
class CharacterBpe(Bpe):
    unk_token: str | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool = False
    byte_fallback: bool = False

    needs_byte_level = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encodable(
            [self.unk_token or "", self.continuing_subword_prefix or "", self.end_of_word_suffix or ""]
        )
        if self.byte_fallback and (self.continuing_subword_prefix or self.end_of_word_suffix):
            raise ValueError(
                "byte_fallback with a prefix or suffix is not supported: it spells them as bytes"
            )

    def merged(self, left: str, right: str) -> str:
        return left + right[len(self.continuing_subword_prefix or "") :]

    def symbols_of(self, text: str, is_word: bool = False) -> list[str]:
        prefix, suffix = self.continuing_subword_prefix or "", self.end_of_word_suffix or ""
        bare = text if is_word else self.content_of(text.encode()).decode()
        symbols = [prefix + character for character in bare]
        if bare and (is_word or not text.startswith(prefix + bare)):
            symbols[0] = bare[0]
        if bare and (is_word or text.endswith(bare + suffix)):
            symbols[-1] += suffix
        return symbols

    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "CharacterBpeEncoder":
        return CharacterBpeEncoder(self, spelling)

    def can_fold(self, spelling: Spelling) -> bool:
        if spelling.is_byte_level:
            return not self.byte_fallback
        return spelling.space in self.vocab and not (
            self.continuing_subword_prefix or self.end_of_word_suffix
        )

    @property
    def _may_drop_text(self) -> bool:
        return self.unk_token is None

    @property
    def _loss_report(self) -> Callable[[], None]:
        return partial(_report_loss, self.unk_token)

    bytes_of = Model.bytes_of
    spells_other_bytes = Model.spells_other_bytes

    def content_of(self, token: bytes) -> bytes:
        prefix, suffix = self.continuing_subword_prefix or "", self.end_of_word_suffix or ""
        return token.removeprefix(prefix.encode()).removesuffix(suffix.encode()) or token

    @property
    def unknown_id(self) -> int | None:
        return self.vocab.get(self.unk_token or "")


def read_bpe(table: Json, is_byte_level: bool) -> Bpe:
    """A plain byte-level `Bpe` if the table needs no more, or else a `CharacterBpe`."""
    plain: Json = {"ignore_merges": bool(table.get("ignore_merges")), "dropout": table.get("dropout") or 0.0}
    options = {name: table[name] for name in CHARACTER_OPTIONS if table.get(name)}
    needed = options.keys() - {"fuse_unk"}
    if all(byte in table["vocab"] for byte in ALPHABET):
        needed -= {"unk_token", "byte_fallback"}
    merges = read_merges(table["merges"])
    if is_byte_level and not needed:
        return Bpe(table["vocab"], merges, **plain)
    return CharacterBpe(table["vocab"], merges, **plain, **options)


class _Speller(Struct):
    symbols: PerfectTable  # The key is a character's place and its code point.
    places: int  # The mask has the places that the model's affixes mark.
    # A byte-level model reads each byte as its character here. Any other leaves the array empty.
    alphabet: Int32s
    fallbacks: Int32s  # Each byte has the id of its fallback token, or MISSING.
    unknown: int  # The id is MISSING in a model without an unknown token.
    fuses: int
    has_wholes: int
    wholes: Trie


class _CharacterScratch(Struct):
    speller: _Speller
    merges: Merges
    symbols: Symbols
    group: Int32s
    dropped_characters: int


class CharacterBpeEncoder(Encoder):
    def __init__(self, model: CharacterBpe, spelling: Spelling) -> None:
        fallbacks = [
            model.vocab.get(token, MISSING) if model.byte_fallback else MISSING for token in BYTE_TOKENS
        ]
        self._report_loss = model._loss_report
        self._merges = merge_tables(
            model.vocab, model.merge_ids, np.zeros(model.id_count, np.int64), model.dropout
        )
        self._speller = _Speller(
            symbols=_symbol_table(model, spelling),
            places=_CONTINUES * bool(model.continuing_subword_prefix)
            | _CLOSES * bool(model.end_of_word_suffix),
            alphabet=Strings.of_text([ALPHABET] * spelling.is_byte_level).symbols,
            fallbacks=fallbacks,
            unknown=MISSING if model.unknown_id is None else model.unknown_id,
            fuses=model.fuse_unk,
            has_wholes=model.ignore_merges,
        )
        if model.ignore_merges:
            wholes = {data: id_ for token, id_ in model.vocab.items() if (data := spelling.text_of(token))}
            self._speller.wholes = Trie(Strings.of_bytes(list(wholes)), list(wholes.values()))
        elif _spells_any_text(model, fallbacks) and not np.isin(model.merge_ids[:, :2], fallbacks).any():
            self.cuts = _cuts_between_merges(model, spelling)

    def new_scratch(self, capacity: int) -> _CharacterScratch:
        symbols, group = Symbols.for_capacity(capacity), np.empty(GROUP, np.int32)
        return _CharacterScratch(speller=self._speller, merges=self._merges, symbols=symbols, group=group)

    def miss_call(self, scratch: _CharacterScratch) -> Call:
        return _merge_characters, scratch

    def report_loss(self) -> None:
        self._report_loss()

    def sample(self, chunk: Chunk, rng: Rng, scratch: _CharacterScratch) -> None:
        if _sample_characters(chunk, rng, scratch):
            self._report_loss()


def _report_loss(unk_token: str | None) -> None:
    if unk_token:
        raise ValueError(f"the text needs the unknown token {unk_token!r}, which has no id")
    warn_of_loss("characters")


def _symbol_table(model: CharacterBpe, spelling: Spelling) -> PerfectTable:
    prefix, suffix = model.continuing_subword_prefix or "", model.end_of_word_suffix or ""
    longest, symbols = len(prefix) + 1 + len(suffix), {}
    short = [token for token in model.vocab if len(token) <= longest]
    for place in range((_CONTINUES | _CLOSES) + 1 if prefix or suffix else 1):
        before, after = prefix * bool(place & _CONTINUES), suffix * bool(place & _CLOSES)
        for token in short:
            if (
                len(token) == len(before) + 1 + len(after)
                and token.startswith(before)
                and token.endswith(after)
            ):
                symbols[place << HALF_KEY_BITS | ord(token[len(before)])] = model.vocab[token]
    if spelling.space != " ":
        symbols[SPACE] = model.vocab[spelling.space]
    return PerfectTable(list(symbols), list(symbols.values()))


def _spells_any_text(model: CharacterBpe, fallbacks: list[int]) -> bool:
    """Whether no character is unknown. Unknown ones fuse or vanish, which makes cuts unsafe."""
    return all(
        id_ != MISSING or byte in _NEVER_IN_TEXT or (byte < FIRST_NON_ASCII and chr(byte) in model.vocab)
        for byte, id_ in enumerate(fallbacks)
    )


def _cuts_between_merges(model: CharacterBpe, spelling: Spelling) -> SafeCuts:
    tokens = Strings.of_bytes([token.replace(spelling.space, " ").encode() for token in model.vocab])
    return cuts_between_merges(model, tokens, model.merge_ids, in_ascii=True)


@inlined
def add_symbol(chunk: Chunk, start: int, count: int, symbol: int, width: int) -> int:
    """Append a symbol. As in the stock backend, its end is the sum of the widths so far."""
    chunk.miss_ids[start + count] = symbol
    chunk.token_ends[start + count] = (chunk.token_ends[start + count - 1] if count else start) + width
    return count + 1


@inlined
def _spell(scratch: _CharacterScratch, chunk: Chunk, start: int, end: int) -> int:
    """Write a pre-token's symbols to `miss_ids`, and their ends to `token_ends`. Returns their number."""
    speller, text = scratch.speller, chunk.text
    at, count, unknown_width = start, 0, 0
    while at < end:
        if len(speller.alphabet):
            point, after = speller.alphabet[text[at]], at + 1
        else:
            point, after = read_character(text, at, end)
        place = (_CONTINUES * (at > start) | _CLOSES * (after == end)) & speller.places
        symbol = look_up(speller.symbols, place, point)
        falls_back = symbol == MISSING
        for position in range(at, after if falls_back else at):
            falls_back &= speller.fallbacks[text[position]] != MISSING
        if falls_back:
            for position in range(at, after):
                count = add_symbol(chunk, start, count, speller.fallbacks[text[position]], 1)
        else:
            if unknown_width and (symbol != MISSING or not speller.fuses):
                count, unknown_width = add_symbol(chunk, start, count, speller.unknown, unknown_width), 0
            if symbol != MISSING:
                count = add_symbol(chunk, start, count, symbol, after - at)
            elif speller.unknown != MISSING:
                unknown_width += after - at
            else:
                scratch.dropped_characters += 1
        at = after
    return add_symbol(chunk, start, count, speller.unknown, unknown_width) if unknown_width else count


@inlined
def _keep_token(chunk: Chunk, start: int, count: int, token: int, last_symbol: int) -> int:
    """Write a finished token over the symbols, of which there are never fewer than tokens."""
    chunk.miss_ids[start + count] = token
    chunk.token_starts[start + count] = chunk.token_ends[start + count - 1] if count else start
    chunk.token_ends[start + count] = chunk.token_ends[start + last_symbol]
    return count + 1


@inlined
def keep_tree(symbols: Symbols, chunk: Chunk, start: int, length: int) -> int:
    position = count = 0
    while position < length:
        following = symbols.following[position]
        count, position = _keep_token(chunk, start, count, symbols.ids[position], following - 1), following
    return count


@inlined
def _begin_characters(chunk: Chunk, scratch: _CharacterScratch, member: int, miss: int) -> bool:
    merges, symbols, start, end = (
        scratch.merges,
        scratch.symbols,
        chunk.miss_starts[miss],
        chunk.miss_ends[miss],
    )
    if scratch.speller.has_wholes:
        token, stop = longest_match(scratch.speller.wholes, chunk.text, start, end)
        if stop == end:
            chunk.token_ends[start] = end
            chunk.miss_counts[miss] = _keep_token(chunk, start, 0, token, 0)
            return False
    length = _spell(scratch, chunk, start, end)
    if length <= SHORT_PRE_TOKEN:
        start_short_symbols(merges, symbols, member, chunk.miss_ids, start, length)
        return True
    plant_symbols(merges, symbols, chunk.miss_ids, start, length)
    merge_tree(merges, symbols, length)
    chunk.miss_counts[miss] = keep_tree(symbols, chunk, start, length)
    return False


@inlined
def _finish_characters(chunk: Chunk, scratch: _CharacterScratch, member: int, miss: int) -> None:
    alive, count = scratch.symbols.alive[member] & ~1, 0
    while without_lowest_bit(alive):  # The last lane that is alive holds an edge.
        token, alive = (
            scratch.symbols.lane_ids[member * LANES + trailing_zeros(alive)],
            without_lowest_bit(alive),
        )
        count = _keep_token(chunk, chunk.miss_starts[miss], count, token, trailing_zeros(alive) - 2)
    chunk.miss_counts[miss] = count


@kernel
def _merge_characters(chunk: Chunk, scratch: _CharacterScratch) -> int:
    """Encode the chunk's misses, and return how many characters were dropped."""
    scratch.dropped_characters = 0
    merge_in_turns(chunk, scratch, _begin_characters, _finish_characters)
    return scratch.dropped_characters


@inlined
def _sample_symbols(scratch: _CharacterScratch, rng: Rng, chunk: Chunk, start: int, end: int, at: int) -> int:
    length = _spell(scratch, chunk, start, end)
    if length:
        plant_symbols(scratch.merges, scratch.symbols, chunk.miss_ids, start, length)
        merge_tree_at_random(scratch.merges, scratch.symbols, rng, length)
    count = keep_tree(scratch.symbols, chunk, start, length)
    copy_items(chunk.model_ids, at, chunk.miss_ids, start, count)
    return at + count


@kernel
def _sample_characters(chunk: Chunk, rng: Rng, scratch: _CharacterScratch) -> int:
    scratch.dropped_characters = 0
    sample_pre_tokens(chunk, rng, scratch, _sample_symbols)
    return scratch.dropped_characters
