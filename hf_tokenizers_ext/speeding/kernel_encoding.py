"""A `tiktoken.Encoding` that encodes on the kernels. Only a tokenizer that holds one imports this module."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Self

from tiktoken import Encoding

from ..ranks.patterns import from_tiktoken
from ..ranks.pipelines import pipeline_of_ranks
from ..runtime.engine.codec import Codec
from ..runtime.engine.engine import NOTHING
from ..runtime.jit.collector import paused_collector
from ..runtime.jit.machine_code import KernelsUnavailable
from ..runtime.steps.added_tokens import Added
from ..runtime.steps.patterns.named import pattern_source
from ..runtime.steps.patterns.rule import SplitRule, automaton_of
from ..runtime.text.errors import BadInput


class KernelEncoding(Encoding):
    """tiktoken still decodes, and answers any call that is an error or that allows only some special tokens.

    A pickle is tiktoken's own state, from which the constructor builds the rest.
    """

    def __init__(self, name: str, **tables: Any) -> None:
        super().__init__(name, **tables)
        self._plan()

    @classmethod
    def like(cls, encoding: Encoding) -> Self:
        """A twin with the encoding's own Rust tables. A `ValueError` says why the kernels cannot run it."""
        _check_tables(encoding)
        twin = object.__new__(cls)
        tables = {name: dict(vars(encoding)[name]) for name in ("_mergeable_ranks", "_special_tokens")}
        vars(twin).update(vars(encoding), **tables)
        twin._plan()
        return twin

    @paused_collector()
    def _plan(self) -> None:
        ranks, special = self._mergeable_ranks, self._special_tokens
        _check_pattern(from_tiktoken(self._pat_str, ranks))
        added = {id_: Added(text, normalized=False, special=True) for text, id_ in special.items()}
        if len(added) < len(special):
            raise ValueError("two of its special tokens have the same id")
        try:
            self.engine = Codec(pipeline_of_ranks(ranks, self._pat_str), added).engine
        except KernelsUnavailable as error:
            raise ValueError(str(error)) from None
        # Where two special tokens start at one place, tiktoken takes the first in its hash table.
        self._has_rivals = any(longer.startswith(shorter) for shorter, longer in pairwise(sorted(special)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def encode(self, text: str, **special: Any) -> list[int]:
        if (plain := self._plain_ids([text], **special)) is not None:
            with suppress(BadInput):  # tiktoken mends surrogates.
                return self.engine.encode_one(text, plain)
        return super().encode(text, **special)

    def encode_batch(self, text: list[str], *, num_threads: int = 8, **special: Any) -> list[list[int]]:
        if (plain := self._plain_ids(texts := list(text), **special)) is not None:
            with suppress(BadInput):
                return self.engine.encode_lists(texts, plain=plain)
        return super().encode_batch(texts, num_threads=num_threads, **special)

    def encode_ordinary(self, text: str) -> list[int]:
        return self.encode(text, disallowed_special=())

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        return self.encode_batch(text, num_threads=num_threads, disallowed_special=())

    def _plain_ids(
        self, texts: Sequence[Any], allowed_special: Any = frozenset(), disallowed_special: Any = "all"
    ) -> frozenset[int] | None:
        """The special tokens that the kernels should read as text, or None if tiktoken has to answer."""
        allowed = self.special_tokens_set if allowed_special == "all" else allowed_special
        if not (isinstance(allowed, set | frozenset) and all(isinstance(text, str) for text in texts)):
            return None
        allows_all = allowed is self.special_tokens_set or allowed >= self.special_tokens_set
        if (disallowed := disallowed_special) == "all":
            disallowed = () if allows_all else self.special_tokens_set - allowed
        if disallowed and (not isinstance(disallowed, Collection) or _holds_any(texts, disallowed)):
            return None
        if allows_all and not self._has_rivals:
            return NOTHING
        return None if _holds_any(texts, allowed) else self.engine.special_ids


def _holds_any(texts: Sequence[str], tokens: Collection[str]) -> bool:
    """Special tokens start in few ways, so most texts are cleared without a search for each token."""
    suspects = (text for start in {token[:2] for token in tokens} for text in texts if start in text)
    return any(token in text for text in suspects for token in tokens)


def _check_tables(encoding: Encoding) -> None:
    """The Rust tables were copied from dicts that the tokenizer's class may have changed since."""
    special = {text.encode(): id_ for text, id_ in encoding._special_tokens.items()}
    with suppress(KeyError):
        if len(encoding.token_byte_values()) == len(encoding._mergeable_ranks) and all(
            encoding.decode_bytes(list(table.values())) == b"".join(table)
            for table in (encoding._mergeable_ranks, special)
        ):
            return
    raise ValueError("the tokens that its tiktoken.Encoding lists are not those that it uses")


def _check_pattern(pattern: str) -> None:
    """tiktoken drops the text between matches, and panics at an empty match."""
    automaton = automaton_of(SplitRule(pattern_source(pattern), "Removed", invert=True))
    if automaton is None:
        raise ValueError("its pattern needs backtracking, at which tiktoken is quicker")
    if automaton.may_be_empty or automaton.drops_text:
        raise ValueError("its pattern can skip a character or match no text")
