"""The codec of a sped-up tokenizer, which follows its backend and answers exactly as that backend would."""

from collections.abc import Mapping
from hashlib import sha256
from types import NoneType
from typing import Any
from weakref import WeakValueDictionary

from tokenizers import Tokenizer

from ..runtime.api.backend_reading import as_added, read_backend
from ..runtime.api.live import Live
from ..runtime.engine.codec import Codec
from ..runtime.engine.pipeline import Pipeline
from ..runtime.steps.added_tokens import Added
from .departures import refuse_departures
from .original import Original

# A server keeps a deep copy for each thread, and copies share their codec. A key is a digest of their JSON.
_codecs_of_copies: WeakValueDictionary[bytes, Codec] = WeakValueDictionary()


class Follower(Live):
    """A pickle of the tokenizer leaves its follower behind, since the backend is the only record."""

    original: Any = None  # This is the `Original` of the current codec.
    refusal: str | None = None  # The user has been warned of this reason already.
    left_on_backend: Any = None  # These are the last call's options, with what they made of the backend.

    def _accept(self, codec: Codec) -> None:
        refuse_departures(codec, self.backend)
        if self.original is None or self.original.codec is not codec:
            self.original = Original(codec, self.backend)

    @staticmethod
    def codec_of(pipeline: Pipeline, added: Mapping[int, Added]) -> Codec:
        return Codec(pipeline.with_stock_offsets(), added)

    def __reduce__(self) -> tuple[Any, ...]:
        return NoneType, ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Follower | None":
        """If the backend has just been copied, this follows the copy without reading its table again."""
        twin = memo.get(id(self.backend))
        try:
            return None if twin is None else Follower(self._codec_of_copy(twin), twin)
        except ValueError:  # The copy will find the fault for itself, and warn of it.
            return None

    def _codec_of_copy(self, twin: Tokenizer) -> Codec:
        """A copy goes through JSON, which can round a score and forget that a token was once special.

        The copy then needs a codec of its own, but the next copy will have lost exactly the same.
        """
        codec, content = self.current(), twin.to_str()
        listed = {id_: as_added(token) for id_, token in twin.get_added_tokens_decoder().items()}
        if listed == codec.added and content == self.backend.to_str():
            return codec
        if (shared := _codecs_of_copies.get(digest := sha256(content.encode()).digest())) is None:
            source = read_backend(twin)
            shared = _codecs_of_copies[digest] = self.codec_of(source.pipeline, source.added_tokens)
        return shared
