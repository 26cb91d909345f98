"""What a sped-up tokenizer returns: a `BatchEncoding` whose `encodings` are the stock backend's own."""

from typing import Any

import transformers

from ..runtime.api.encodings import LazyEncodings
from ..runtime.jit.lazy_attributes import lazy
from .original import Original


class BatchEncoding(transformers.BatchEncoding):
    """Look-ups such as `word_ids` run on the kernels.

    Rust code takes no stand-in for a `tokenizers.Encoding`, so whoever asks for the objects themselves has
    the stock backend make them. A pickle is of transformers' own class.
    """

    _call: tuple[Original, LazyEncodings] | None = None  # It is None once the real encodings are there.

    @lazy
    def _encodings(self) -> Any:
        """A call sets this attribute to our own encodings, unless their look-ups could differ."""
        return self.encodings

    @property
    def encodings(self) -> Any:
        if call := self._call:
            original, ours = call
            self._encodings, self._call = original.encodings(ours.inputs, ours.options), None
        return self._encodings

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str):
            return self.data[item]
        return self.encodings[item] if self._call else super().__getitem__(item)

    def tokens(self, batch_index: int = 0) -> list[str]:
        if call := self._call:
            original, ours = call
            padding = ours.options.padding
            has_unknown_pad = padding and original.codec.token_of(padding.slot.id) != padding.token
            if has_unknown_pad or not original.respelled_ids.isdisjoint(ours[batch_index].ids):
                return self.encodings[batch_index].tokens
        return super().tokens(batch_index)

    def __reduce__(self) -> tuple[Any, ...]:
        return transformers.BatchEncoding, (), {"data": self.data, "encodings": self.encodings}
