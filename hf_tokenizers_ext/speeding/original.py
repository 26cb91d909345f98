"""The stock backend as it was during a call, for the few answers in which our own classes depart from it."""

import json
from itertools import accumulate, islice, pairwise
from typing import Any
from weakref import WeakKeyDictionary

from tokenizers import AddedToken, Encoding, Tokenizer
from transformers import BatchEncoding

from ..runtime.api.backend_reading import entry_of, may_panic
from ..runtime.api.call_inputs import Inputs
from ..runtime.api.call_options import CallOptions
from ..runtime.engine.codec import Codec
from ..runtime.engine.decoding import Decoding
from ..runtime.jit.lazy_attributes import lazy
from ..runtime.models.unigram import Unigram
from ..runtime.steps.normalizers import NORMALIZERS
from ..runtime.steps.pre_tokenizers import PRE_TOKENIZERS
from ..runtime.steps.step import flattened

_decodes_alike: WeakKeyDictionary[Decoding, bool] = WeakKeyDictionary()


class Original:
    """A record of a backend that later changes do not reach. It shares the backend's table."""

    def __init__(self, codec: Codec, backend: Tokenizer) -> None:
        self.codec, self._table = codec, backend.model
        self._post_processor = entry_of(backend, "post_processor")
        self._processors = flattened(self._post_processor, "processors")
        self._renumbers_texts = any(step["type"] == "ByteLevel" for step in self._processors[1:])
        self._idle_backends: list[Tokenizer] = []

    def columns_differ(self, result: BatchEncoding, options: CallOptions) -> bool:
        """Whether the stock backend could give other columns than our result has."""
        if options.has_overflow and options.truncation:
            # It pads to the longest first row, although an overflow row can be longer.
            if options.padding and len(result["input_ids"][0]) > options.truncation.max_length:
                return True
            # It gives the texts of an overflow row the type ids 0 and 1, whatever the template says.
            slots = self.codec.template.slots(pair=result.n_sequences == 2)
            if options.has_type_ids and any(slot.sequence not in (None, slot.type_id) for slot in slots):
                return True
        return options.has_offsets and self._trims_otherwise

    def look_ups_differ(self, options: CallOptions) -> bool:
        """Whether the stock backend could answer look-ups such as `sequence_ids` differently."""
        if self._post_processor is None:  # Padding then counts as text, and overflow rows lose track.
            return bool(options.padding or options.has_overflow)
        return self._renumbers_texts or self._trims_otherwise

    @lazy
    def respelled_ids(self) -> frozenset[int]:
        """The ids for which `tokens()` can give the text that they cover, or a post-processor's spelling."""
        codec, rewrites = self.codec, self.codec.pipeline.normalizers
        ids = {
            id_
            for id_, added in codec.added.items()
            if added.lstrip or added.rstrip or (added.normalized and rewrites)
        }
        for step in self._processors:
            spelled = [step[role] for role in ("cls", "sep") if role in step]
            for run in step.get("special_tokens", {}).values():
                spelled += zip(run["tokens"], run["ids"], strict=True)
            ids |= {id_ for token, id_ in spelled if codec.token_of(id_) != token}
        if isinstance(codec.model, Unigram) and codec.model.unknown_id is not None:
            ids.add(codec.model.unknown_id)
        return frozenset(ids)

    def encodings(self, inputs: Inputs, options: CallOptions) -> list[Encoding]:
        """Make the call again. Each thread takes a backend of its own, since options are state there."""
        try:
            backend = self._idle_backends.pop()
        except IndexError:
            backend = self._new_backend()
        _apply(options, backend)
        texts: Any = inputs.strings
        if inputs.word_counts is not None:
            texts = [texts[start:stop] for start, stop in pairwise(accumulate(inputs.word_counts, initial=0))]
        if inputs.is_pair:
            texts = list(zip(texts[: inputs.samples], texts[inputs.samples :], strict=True))
        firsts = backend.encode_batch(texts, options.is_split_into_words, options.add_special_tokens)
        self._idle_backends.append(backend)
        if not options.has_overflow:
            return firsts
        return [row for first in firsts for row in (first, *first.overflowing)]

    @lazy
    def _trims_otherwise(self) -> bool:
        """The backend trims a token by the text that it covers, which we know only in plain cases."""
        codec = self.codec
        is_irregular = (
            added.content != added.content.strip() or (added.normalized and codec.pipeline.normalizers)
            for added in codec.added.values()
            if added.lstrip or added.rstrip
        )
        return codec.template.trim_offsets and (isinstance(codec.model, Unigram) or any(is_irregular))

    def _new_backend(self) -> Tokenizer:
        steps = {
            "normalizer": NORMALIZERS.write(self.codec.pipeline.normalizers),
            "pre_tokenizer": PRE_TOKENIZERS.write(self.codec.pipeline.pre_tokenizers),
            "post_processor": self._post_processor,
            "model": {"type": "BPE", "vocab": {}, "merges": []},
        }
        backend = Tokenizer.from_str(json.dumps(steps))
        backend.model = self._table
        backend.add_tokens([AddedToken(**token._asdict()) for token in self.codec.added.values()])
        return backend


def decoding_like(backend: Tokenizer, codec: Codec, skip_special_tokens: bool) -> Decoding | None:
    """Our decoding, or None where it is not the backend's: we mend garbled tokens, and supply a decoder."""
    if "decode" in vars(backend):  # CLIP's class replaces this method.
        return None
    decoding = codec.decoding(skip_special_tokens)
    if (is_alike := _decodes_alike.get(decoding)) is None:
        if may_panic(codec.pipeline):
            return None
        ids = [*codec.added, *islice(codec.model.tokens, 2)] * 2
        (text,) = backend.decode_batch([ids], skip_special_tokens=bool(skip_special_tokens))
        is_alike = _decodes_alike[decoding] = decoding.text(ids) == text
    return decoding if is_alike else None


def _apply(options: CallOptions, backend: Tokenizer) -> None:
    backend.encode_special_tokens = options.splits_special
    backend.no_truncation()
    backend.no_padding()
    if cut := options.truncation:
        backend.enable_truncation(
            cut.max_length, stride=cut.stride, strategy=cut.strategy, direction=cut.side
        )
    if padding := options.padding:
        backend.enable_padding(
            direction=padding.side,
            pad_id=padding.slot.id,
            pad_type_id=padding.slot.type_id,
            pad_token=padding.token,
            length=padding.length,
            pad_to_multiple_of=padding.multiple,
        )
