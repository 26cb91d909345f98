"""`Engine`'s methods without kernels: on the stock backend, and for PLaMo's rule in plain Python.

The stock backend only turns texts into tokens here. Templates, truncation and decoding stay ours.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, pairwise
from threading import Event
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from ..jit.forks import after_fork
from ..jit.lazy_attributes import lazy
from ..jit.machine_code import STAND_IN
from ..jit.structs import Int32s, Int64s
from ..models.model import LOSS, Model, StockModel
from ..steps.added_tokens import Added, precedence
from ..steps.normalizers import BY_CLUSTER, Normalizer
from ..steps.pre_tokenizers import PRE_TOKENIZERS, PreTokenizer
from ..steps.stock_library import stock_library
from ..text.batch import Texts, exact_text, lone_surrogate_error
from ..text.chunk import Frame
from .alignment import Alignment
from .cut_rule import CutRule, TokenEdges
from .pipeline import KEPT_PLANS, Pipeline, sought_tokens
from .threads import thread_count

# Adding a token makes a new stand-in, which should not cost the model's tables.
_stock_models: WeakKeyDictionary[Model, StockModel] = WeakKeyDictionary()

# Under TOKENIZERS_PARALLELISM=true, the stock backend would wait for ever for its parent's threads.
_was_forked = Event()
after_fork(_was_forked.set)


class NeedsKernels(Exception):
    """Its message completes "only the kernels can encode"."""


class _Backend(NamedTuple):
    tokenizer: Any  # This is a `tokenizers.Tokenizer`.
    our_ids: Int32s  # The index is the stock backend's id, and its ids have no gaps.


class StandIn:
    def __init__(self, pipeline: Pipeline, added_tokens: Mapping[int, Added]) -> None:
        self._pipeline, self._model, self._added = pipeline, pipeline.model, added_tokens
        self._backends = lru_cache(KEPT_PLANS)(partial(_backends, pipeline, added_tokens))

    def name(self) -> str:
        """Raises `NeedsKernels` if the stand-in cannot run this pipeline."""
        if self._obstacle:
            raise NeedsKernels(self._obstacle)
        return STAND_IN

    def seconds_for(self, texts: Any) -> float:
        """A rough guess at how long the stand-in would take to encode the texts."""
        sizes = (len(text) for text in texts if isinstance(text, str | bytes))
        return (texts.nbytes if hasattr(texts, "nbytes") else sum(sizes)) / self._model.stand_in_speed

    def encode_flat(
        self, texts: Texts, plain: frozenset[int], frame: Frame, dtype: DTypeLike = np.int32
    ) -> tuple[Int32s, Int64s]:
        ids, offsets, _, _ = self._encode(texts, plain, aligned=False)
        ids, offsets = frame.around(ids, offsets) if len(offsets) > 1 else (ids, offsets)
        return ids.astype(dtype, copy=False), offsets

    def encode_lists(self, texts: Texts, plain: frozenset[int], frame: Frame) -> list[list[int]]:
        ids, offsets = self.encode_flat(texts, plain, frame)
        return [ids[start:stop].tolist() for start, stop in pairwise(offsets.tolist())]

    def encode_one(self, text: str | bytes, plain: frozenset[int]) -> list[int]:
        return self._encode([text], plain, aligned=False).ids.tolist()

    def encode_aligned(self, texts: Texts, plain: frozenset[int]) -> Alignment:
        return self._encode(texts, plain, aligned=True)

    def count(self, texts: Texts, plain: frozenset[int]) -> Int64s:
        return np.diff(self._encode(texts, plain, aligned=False).offsets)

    def cut_rule(self, plain: frozenset[int]) -> CutRule:
        """This rule allows no cut inside a pre-token, because judging one takes the kernels' tables."""
        self.name()
        return self._cut_rule

    def ones_like(self, rows: list[list[int]]) -> list[list[int]]:
        return [[1] * len(row) for row in rows]

    @lazy
    def _obstacle(self) -> str | None:
        steps = [*self._pipeline.normalizers, *self._pipeline.pre_tokenizers]
        if self._model.is_random:
            return f"with {self._model.sampling}"
        if not stock_library():
            return "without a `tokenizers` below version 1.0"
        if steps and not self._model.has_stock_twin:
            return f"with {steps[0]} before this model"
        return next((f"with {step}" for step in steps if not step.has_stock_twin), None)

    @lazy
    def _cut_rule(self) -> CutRule:
        steps, tokens = self._pipeline, sought_tokens(self._model, self._added).values()
        normalize = _stock_steps(steps.normalizers).normalizer.normalize_str
        raw = [(token.content, token) for token in tokens if not token.normalized]
        normalized = [(normalize(token.content), token) for token in tokens if token.normalized]
        return _StockCutRule(steps.normalizers, steps.pre_tokenizers, TokenEdges(raw), TokenEdges(normalized))

    def _encode(self, texts: Any, plain: frozenset[int], aligned: bool) -> Alignment:
        self.name()
        strings = _as_strings(texts.to_pylist() if hasattr(texts, "to_pylist") else texts)
        stock, backend, finder = self._backends(plain)
        rows = _encodings(backend.tokenizer, strings, aligned or stock.finish is not None)
        if stock.finish:
            rows = [
                stock.finish(string, backend.our_ids[row.ids].tolist(), row.offsets)
                for string, row in zip(strings, rows, strict=True)
            ]
        if finder and any(LOSS in finder.our_ids[row.ids] for row in _encodings(finder.tokenizer, strings)):
            stock.report_loss()

        def column(name: str) -> Any:
            return chain.from_iterable(getattr(row, name) for row in rows if aligned or name == "ids")

        ids = np.fromiter(column("ids"), np.int32)
        return Alignment(
            ids if stock.finish else backend.our_ids[ids],
            np.cumsum([0, *map(len, rows)], dtype=np.int64),
            np.fromiter(chain.from_iterable(column("offsets")), np.int64).reshape(-1, 2),
            np.fromiter(column("word_ids"), np.int64),
        )


def _backends(
    pipeline: Pipeline, added: Mapping[int, Added], plain: frozenset[int]
) -> tuple[StockModel, _Backend, _Backend | None]:
    """The model, the backend that encodes with it, and the one that finds text which it would drop."""
    model, banned = pipeline.model, plain & pipeline.model.control_ids
    kept = WeakKeyDictionary() if banned else _stock_models
    stock = kept.get(model) or kept.setdefault(model, model.stock_model(banned))
    around = partial(_stock_backend, pipeline, sought_tokens(model, added), plain)
    return stock, around(stock), around(stock.loss_finder) if stock.loss_finder else None


class _StockCutRule(CutRule):
    """The tables of most normalizers take kernels to build, so this rule trusts only printable ASCII."""

    def _separates(self, step: Normalizer, before: str, after: str) -> bool:
        if not isinstance(step, BY_CLUSTER):
            return super()._separates(step, before, after)
        is_plain = " " <= before[-1] <= "~" and " " <= after[0] <= "~"
        return is_plain and all(self._normalize(step, [after[:length] for length in (1, 2, 3)]))

    def _normalize(self, step: Normalizer, texts: Sequence[str]) -> Iterable[str]:
        return map(_stock_normalizer(step).normalize_str, texts)


@lru_cache(maxsize=16)
def _stock_normalizer(step: Normalizer) -> Any:
    return _stock_steps([step]).normalizer


def _stock_steps(normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer] = ()) -> Any:
    """A `tokenizers.Tokenizer` with an empty model."""
    entries = [entry for step in normalizers for entry in step.stock_entries()]
    steps = {
        "normalizer": {"type": "Sequence", "normalizers": entries},
        "pre_tokenizer": PRE_TOKENIZERS.write(pre_tokenizers),
        "model": {"type": "BPE", "vocab": {}, "merges": []},
    }
    return stock_library().Tokenizer.from_str(json.dumps(steps))


def _stock_backend(
    pipeline: Pipeline, added: Mapping[int, Added], plain: frozenset[int], stock: StockModel
) -> _Backend:
    library = stock_library()
    tokenizer = _stock_steps(pipeline.preparation.normalizers_as_run, pipeline.pre_tokenizers)
    # The backend can read only special tokens as plain text, so exactly the `plain` ones are marked special.
    tokenizer.model, tokenizer.encode_special_tokens = stock.table, True
    order = _findable(added, tokenizer.normalizer.normalize_str)
    tokens = (added[id_]._replace(special=id_ in plain) for id_ in order)
    tokenizer.add_tokens([library.AddedToken(**token._asdict()) for token in tokens])
    our_ids = np.append(stock.ids, np.zeros(len(order))).astype(np.int32)
    for id_ in order:
        our_ids[tokenizer.token_to_id(added[id_].content)] = id_
    return _Backend(tokenizer, our_ids)


def _findable(added: Mapping[int, Added], normalize: Callable[[str], str]) -> list[int]:
    """The stock backend would find an empty token everywhere, and choose at random between equal ones."""
    owners: dict[tuple[bool, str], int] = {}
    for id_, token in sorted(added.items(), key=lambda item: precedence(*item)):
        if text := normalize(token.content) if token.normalized else token.content:
            owners.setdefault((token.normalized, text), id_)
    return list(owners.values())


def _encodings(tokenizer: Any, strings: list[str], aligned: bool = False) -> list[Any]:
    is_serial = len(strings) == 1 or thread_count() == 1 or _was_forked.is_set()
    try:
        if is_serial:
            return list(map(tokenizer.encode, strings))
        return (tokenizer.encode_batch if aligned else tokenizer.encode_batch_fast)(strings)
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(f"the text needs the unknown token, which has no id ({error})") from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # That class cannot be imported.
            raise
        raise NeedsKernels(f"this text, on which `tokenizers` gives up ({error})") from None


def _as_strings(texts: Texts) -> list[str]:
    strings = []
    for row, item in enumerate(texts):
        text = exact_text(item, row)
        try:
            strings.append(text.decode() if isinstance(text, bytes) else text)
            strings[-1].encode()
        except UnicodeDecodeError:
            raise NeedsKernels("bytes that are not UTF-8") from None
        except UnicodeEncodeError:
            raise lone_surrogate_error(row, strings[-1]) from None
    return strings
