"""One codec for all the deep copies of a backend, of which a server keeps one for each thread."""

from collections.abc import Callable
from hashlib import sha256
from weakref import WeakValueDictionary

from tokenizers import Tokenizer

from ..runtime.api.backend_reading import as_added, read_backend
from ..runtime.engine.codec import Codec

_codecs: WeakValueDictionary[bytes, Codec] = WeakValueDictionary()  # The keys are digests of a copy's JSON.


def codec_of_copy(
    twin: Tokenizer, backend: Tokenizer, codec: Codec, new_codec: Callable[..., Codec]
) -> Codec:
    """The codec of `twin`, a new copy of the backend that `codec` describes.

    A copy goes through JSON, which can round a score and forget that a token was once special. It then
    needs a codec of its own, but the next copy will have lost exactly the same.
    """
    content = twin.to_str()
    listed = {id_: as_added(token) for id_, token in twin.get_added_tokens_decoder().items()}
    if listed == codec.added and content == backend.to_str():
        return codec
    digest = sha256(content.encode()).digest()
    if (shared := _codecs.get(digest)) is None:
        source = read_backend(twin)
        shared = _codecs[digest] = new_codec(source.pipeline, source.added_tokens)
    return shared
