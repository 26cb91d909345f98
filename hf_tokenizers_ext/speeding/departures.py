"""`speed_up` refuses the pipelines that the stock backend garbles in ways that the kernels do not copy."""

from collections.abc import Mapping
from functools import cache
from weakref import WeakKeyDictionary, WeakSet

from tokenizers import Tokenizer, models, normalizers

from ..runtime.engine.codec import Codec
from ..runtime.engine.pipeline import Pipeline
from ..runtime.models.model import Model
from ..runtime.steps.added_tokens import Added
from ..runtime.steps.normalizers import Normalizer, Replace
from ..runtime.steps.patterns.dialects import ONIGURUMA
from ..runtime.steps.patterns.parser import parse_pattern
from ..runtime.steps.patterns.tree import can_be_empty, essence

_accepted: WeakSet[Codec] = WeakSet()  # Code Llama's class and NLLB's switch codecs in every call.
# By table, this holds the added tokens as last seen, with their normalized texts at that time.
_last_added: WeakKeyDictionary[Model, tuple[dict[int, Added], dict[int, str]]] = WeakKeyDictionary()


def refuse_departures(codec: Codec, backend: Tokenizer) -> None:
    """A `ValueError` says why the codec's ids or offsets would not be the backend's."""
    if sampling := codec.model.sampling:
        raise ValueError(f"its ids are random ({sampling}), and we would draw others")
    if "encode_batch" in vars(backend):
        raise ValueError("its backend's encode_batch has been replaced by Python code")
    if codec not in _accepted:
        _check_insertions(codec.pipeline)
        check_normalized_tokens(codec, backend)
        _accepted.add(codec)


def check_normalized_tokens(codec: Codec, backend: Tokenizer) -> None:
    """The backend normalizes a token when it is added, and not always again for a new normalizer."""
    normalize = backend.normalizer.normalize_str if backend.normalizer else str
    sought = {id_: normalize(token.content) for id_, token in codec.added.items() if token.normalized}
    listed: Mapping[int, str | None]
    if _lists_sought_text():
        listed = {id_: backend.id_to_token(id_) for id_ in sought}
    elif (last := _last_added.get(codec.model)) and last[0] == codec.added:
        listed = last[1]
    else:
        _, listed = _last_added[codec.model] = codec.added, sought
    owners: dict[str, str] = {}
    for id_, text in sought.items():
        content = codec.added[id_].content
        if not text:
            raise ValueError(f"its added token {content!r} normalizes to nothing")
        if (other := owners.setdefault(text, content)) != content:
            raise ValueError(f"its added tokens {other!r} and {content!r} normalize to the same text")
        if listed[id_] != text:
            raise ValueError(f"its normalizer has changed since {content!r} was added")


def _check_insertions(pipeline: Pipeline) -> None:
    """Text that the backend inserts at the start gets the span (0, 0), which upsets any step but `Replace`.

    LLM-jp's pipeline is accepted, because it inserts first and then only replaces.
    """
    steps = pipeline.normalizers
    only_replaces = not pipeline.pre_tokenizers and all(isinstance(step, Replace) for step in steps)
    if any(map(_may_insert, steps[1:] if only_replaces else steps)):
        raise ValueError("it has a Replace that can match no text beside other steps")


def _may_insert(step: Normalizer) -> bool:
    if not isinstance(step, Replace) or step.literal or not step.content:
        return False
    return can_be_empty(essence(parse_pattern(step.pattern.get("Regex", ""), ONIGURUMA)))


@cache
def _lists_sought_text() -> bool:
    """From `tokenizers` 0.23 on, `id_to_token` gives an added token as the backend searches for it."""
    backend = Tokenizer(models.WordLevel())
    backend.normalizer = normalizers.Lowercase()
    backend.add_tokens(["A"])
    return backend.id_to_token(0) == "a"
