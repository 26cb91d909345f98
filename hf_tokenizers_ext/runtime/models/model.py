"""What an algorithm gives the engine: a model, which is plain data, and an encoder compiled from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

from ..jit.lazy_attributes import lazy
from ..jit.structs import Int32s
from ..steps.safe_cuts import SafeCuts
from ..steps.step import Json
from ..text.byte_alphabet import spell, unspell
from ..text.chunk import Call, Chunk
from ..text.perfect_table import HALF_KEY_BITS
from ..text.rng import SEED_BITS, Rng
from ..text.trie import NO_VALUE

MAX_ID = (1 << HALF_KEY_BITS) - 3  # The two ids above this one are sentinels.
LOSS = -1

BYTE_TOKENS = {f"<0x{byte:02X}>": byte for byte in range(256)}

_OPTION_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("byte_fallback", "fuse_unk", "has_exact_scores", "ignore_merges"), (bool, "a boolean")),
    **dict.fromkeys(("continuing_subword_prefix", "end_of_word_suffix", "unk_token"), (str, "a string")),
    **dict.fromkeys(("max_input_chars_per_word", "seed", "unk_id"), (int, "an integer")),
    **dict.fromkeys(("alpha", "dropout"), (int | float, "a number")),
}


class Spelling(NamedTuple):
    """How a table's tokens differ from the text that reaches the model. The encoder makes up for it."""

    is_byte_level: bool = False
    space: str = " "

    def text_of(self, token: str) -> bytes | None:
        """The bytes of the text that this token matches, or None if it can match none."""
        if self.is_byte_level:
            return data if spell(data := unspell(token)) == token else None
        return None if self.space != " " and " " in token else token.replace(self.space, " ").encode()


class StockModel(NamedTuple):
    """A model as the stand-in runs it."""

    table: Any  # The table is a model of `tokenizers.models`.
    ids: Sequence[int]  # The table's id i is our `ids[i]`.
    # A function may turn the table's tokens into a text's final ones.
    finish: Callable[..., Any] | None = None
    # A second model gives LOSS wherever `table` would silently drop text.
    loss_finder: "StockModel | None" = None
    report_loss: Callable[[], None] = lambda: None


class Model(ABC):
    """A table from a pre-token to its ids, and nothing else: a frozen dataclass that checks its data."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    vocab: dict[str, int]
    seed: int | None = None  # Without a seed, a random model draws from Python's `random` at each call.
    # tokenizer.json cannot hold these fields, so a saved folder keeps them in its config.
    beside_json: ClassVar[tuple[str, ...]] = ("seed",)
    control_ids = frozenset[int]()  # The model finds these special tokens in text by itself.
    needs_byte_level = False  # If true, tokens are spelled in the alphabet of the ByteLevel pre-tokenizer.
    has_own_spaces = False  # If true, transformers does not clean up the spaces in decoded text.
    has_stock_twin = True  # If false, a backend holds only the nearest model, which is never read back.
    has_exact_scores = False  # If true, a copy by way of JSON would round the scores.
    needs_decoder = True  # If false, a pipeline without a decoder decodes each token to its `token_bytes`.
    byte_fallback = False
    stand_in_speed = 4e6  # The stand-in encodes about this many characters a second.

    def to_json(self, added: Mapping[str, int]) -> Json:
        """The `model` entry of tokenizer.json. `added` has the added tokens that the table lacks."""
        raise ValueError(f"tokenizer.json cannot express {type(self).__name__}, whose ids it would change")

    def own_entries(self) -> Json:
        """The entries, with a new `type`, that make `to_json` exact where it gives only the nearest model."""
        return {}

    @property
    def whole_pieces(self) -> list[str]:
        """The pieces that the model takes out of a text first.

        The stock backend needs them as added tokens.
        """
        return []

    def _vocab_for_json(self, added: Mapping[str, int]) -> dict[str, int]:
        # The stock backend numbers the added tokens that the table lacks itself, from its length on.
        follow_on = list(added.values()) == list(range(len(self.vocab), len(self.vocab) + len(added)))
        return dict(sorted((self.vocab if follow_on else {**self.vocab, **added}).items(), key=itemgetter(1)))

    def can_fold(self, spelling: Spelling) -> bool:
        """Whether the encoder can respell its table, so that no stage must respell the text."""
        return False

    @abstractmethod
    def encoder(self, spelling: Spelling, banned: frozenset[int]) -> "Encoder":
        """Build the tables. `banned` are those of `control_ids` that text must not produce."""

    @abstractmethod
    def stock_model(self, banned: frozenset[int]) -> StockModel:
        """Build the tables for the stand-in, which has made sure that `stock_library` is there."""

    def _without_gaps(self) -> tuple[dict[str, int], list[int]]:
        """The vocabulary numbered from 0, after which the stock backend numbers added tokens, and our ids."""
        if self.id_count == len(self.vocab):
            return self.vocab, list(range(self.id_count))
        return dict(zip(self.vocab, range(len(self.vocab)), strict=True)), list(self.vocab.values())

    @lazy
    def id_count(self) -> int:
        """One more than the highest id."""
        return max(self.vocab.values(), default=-1) + 1

    @lazy
    def tokens(self) -> dict[int, str]:
        return dict(zip(self.vocab.values(), self.vocab, strict=True))

    def token_bytes(self) -> list[bytes | None]:
        """The bytes of each id; None where the ids have a gap."""
        table: list[bytes | None] = [None] * self.id_count
        for id_, token in self.tokens.items():
            table[id_] = self.bytes_of(token)
        return table

    def bytes_of(self, token: str) -> bytes:
        return token.encode()

    def content_of(self, token: bytes) -> bytes:
        """A token's bytes without the marks of its place in a word."""
        return token

    @property
    def byte_rows(self) -> list[int]:
        """The ids that stand for one byte of a character that has no token."""
        return [self.vocab[token] for token in BYTE_TOKENS if self.byte_fallback and token in self.vocab]

    @property
    def unknown_id(self) -> int | None:
        return None

    def row_of(self, text: str) -> int | None:
        """The id of the table's own token for this text, which an added token then shares."""
        return self.vocab.get(text)

    def spells_other_bytes(self, text: str) -> bool:
        """Whether other text gives a token of this spelling, as a line feed gives "Ċ" in byte-level BPE."""
        return False

    @property
    def sampling(self) -> str | None:
        """A description of the setting that makes the ids random, if there is one."""
        return None

    @property
    def is_random(self) -> bool:
        return self.sampling is not None

    def without_sampling(self) -> Self:
        return self

    def with_exact_scores(self) -> Self:
        """The model with its scores taken as they stand, as befits a table read from a backend's memory."""
        return self

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The model with new spellings for some reserved tokens."""
        changes: Json = {"vocab": {names.get(token, token): id_ for token, id_ in self.vocab.items()}}
        if (unknown := getattr(self, "unk_token", "")) in names:
            changes["unk_token"] = names[unknown]
        return replace(self, **changes)

    def keeping(self, new_ids: Mapping[int, int]) -> Self:
        """The model with only the ids in `new_ids`, which renumbers them in their order."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, object]:
        """The fields alone. Lazy attributes would change the fingerprint that `datasets` takes."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


class ScoredModel(Model):
    """Rows of a piece and its score, numbered from 0. A piece may repeat, and `vocab` holds its last row."""

    pieces: Sequence[str]
    scores: Sequence[float]

    name = "Unigram"

    def _index_pieces(self) -> None:
        check_encodable(self.pieces)
        object.__setattr__(self, "vocab", dict(zip(self.pieces, range(len(self.pieces)), strict=True)))

    @lazy
    def id_count(self) -> int:
        return len(self.pieces)

    @lazy
    def tokens(self) -> dict[int, str]:
        return dict(enumerate(self.pieces))

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, pieces=[names.get(piece, piece) for piece in self.pieces])


class Encoder(ABC):
    """A model's stages. Its tables are read-only, so threads share them."""

    cuts: SafeCuts | None = None
    # Two arrays give the bytes that each id covers at the start of a pre-token, and later in one. An encoder
    # without them writes `token_starts` and `token_ends` for an aligned chunk.
    widths: tuple[Int32s, Int32s] | None = None
    has_words = True  # If false, pre-tokens are mere safe cuts, and white space tells where words end.
    unknown_id = NO_VALUE  # When this token is alone in a pre-token, it covers all of it.

    def new_scratch(self, capacity: int) -> Any:
        """The working memory that the encoder's kernels need for a chunk of this capacity."""
        return None

    @abstractmethod
    def miss_call(self, scratch: Any) -> Call:
        """The kernel that fills in `miss_ids` and `miss_counts`. It tells if some text has no token."""

    def report_loss(self) -> None:
        """Warn that text was dropped, or refuse it."""
        raise NotImplementedError

    def calls_around_cache(self, scratch: Any) -> tuple[Sequence[Call], Sequence[Call]]:
        """The kernels that run before the cache and after it, if encoding the misses is only a first step."""
        return (), ()

    def sample(self, chunk: Chunk, rng: Rng, scratch: Any) -> None:
        """Fill in `model_ids` and `id_offsets` at random. Only a random model needs this method."""
        raise NotImplementedError


def check_vocab(vocab: Mapping[str, int]) -> None:
    if not isinstance(vocab, Mapping):
        raise ValueError(f"the vocabulary must map tokens to ids, but is {type(vocab).__name__}")
    ids = vocab.values()
    well_typed = set(map(type, ids)) <= {int} and set(map(type, vocab)) <= {str}
    in_range = well_typed and 0 <= min(ids, default=0) <= max(ids, default=0) <= MAX_ID
    if not in_range or len(set(ids)) < len(ids):  # The search for the culprit is slow, so it runs only now.
        owners: dict[int, str] = {}
        for token, token_id in vocab.items():
            if not isinstance(token, str) or type(token_id) is not int or not 0 <= token_id <= MAX_ID:
                raise ValueError(
                    f"token {token!r} has id {token_id!r}; ids are integers from 0 to {MAX_ID:,}"
                )
            if owners.setdefault(token_id, token) != token:
                raise ValueError(f"duplicate id {token_id}: both {owners[token_id]!r} and {token!r} have it")
    check_encodable(list(vocab))


def check_encodable(tokens: Sequence[str]) -> None:
    try:
        "".join(tokens).encode()
    except UnicodeEncodeError as error:
        token = next(token for token in tokens if error.object[error.start] in token)
        raise ValueError(f"token {token!r} has a lone surrogate") from None


def check_options(options: Mapping[str, object]) -> None:
    """Check the types of a model's options, since the string "false" would count as true."""
    for name, (kind, wanted) in _OPTION_TYPES.items():
        value = options.get(name)
        if value is not None and not (isinstance(value, kind) and isinstance(value, bool) == (kind is bool)):
            raise ValueError(f"{name} must be {wanted}, not {value!r:.80}")
    if isinstance(seed := options.get("seed"), int) and not 0 <= seed < 1 << SEED_BITS:
        raise ValueError(f"the seed must be an integer from 0 to 2**{SEED_BITS} - 1, not {seed}")
