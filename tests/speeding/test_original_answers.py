"""The corners in which our own classes depart from the stock backend, and `speed_up` must not."""

import copy
import pickle
from types import MethodType

import pytest
from tokenizers import AddedToken, Encoding, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import BatchEncoding, PreTrainedTokenizerFast

from hf_tokenizers_ext import speed_up
from hf_tokenizers_ext.runtime.engine.engine import Engine
from tests.runtime.tiny_tokenizers import BERT_ROLES, BPE_ROLES, LINES, bpe_backend, wordpiece_backend
from tests.speeding.parity import as_vllm_caches, as_vllm_pools, backend_unused, saved


def stock(backend=None, **settings):
    return PreTrainedTokenizerFast(tokenizer_object=backend or bpe_backend(), **settings or BPE_ROLES)


def both(original):
    return speed_up(original), original


def state(encodings):
    return [
        (type(row), row.ids, row.tokens, row.offsets, row.type_ids, state(row.overflowing))
        for row in encodings
    ]


def unigram():
    backend = Tokenizer(models.Unigram([("<unk>", 0.0), ("▁", -1.0), ("a", -1.0), ("b", -1.0)], 0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    return backend


def test_tokens_give_the_text_that_they_cover():
    assert [each.tokenize("a {b}") for each in both(stock(unigram()))] == [["▁", "a", "▁", "{", "b", "}"]] * 2
    assert [each.tokenize("a  <mask>") for each in both(stock())] == [["a", "  <mask>"]] * 2
    lowering = stock(wordpiece_backend(), **BERT_ROLES)
    lowering.add_tokens(["Foo"])
    assert [each.tokenize("FOO") for each in both(lowering)] == [["foo"]] * 2


def test_a_token_that_is_no_longer_normalized_decodes_as_in_the_original():
    original = stock(wordpiece_backend(), **BERT_ROLES)
    original.add_tokens(["Foo"])
    original.add_tokens([AddedToken("Foo", normalized=False)])
    fast, ids = speed_up(original), original.encode("the Foo")
    assert fast.encode("the Foo") == ids and saved(fast) == saved(original)
    assert fast.batch_decode([ids] * 9) == original.batch_decode([ids] * 9)


def test_tokens_have_the_spelling_of_the_post_processor_and_of_the_padding():
    original = stock()
    original.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "$A X", special_tokens=[("X", 1)]
    )
    assert [each("a").tokens() for each in both(original)] == [["a", "X"]] * 2
    original.backend_tokenizer.post_processor, original.pad_token = processors.ByteLevel(), "<none>"
    assert [each("a", padding="max_length", max_length=2).tokens() for each in both(original)] == [
        ["a", "<none>"]
    ] * 2


def test_look_ups_follow_a_post_processor_that_renumbers_the_texts():
    original, template = stock(), processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    original.backend_tokenizer.post_processor = processors.Sequence([template, processors.ByteLevel()])
    found, expected = (each("a b").sequence_ids() for each in both(original))
    assert found == expected != [None, 0, 0, 0]


def test_padding_belongs_to_the_text_where_there_is_no_post_processor():
    original = stock()
    original.backend_tokenizer.post_processor = None
    found, expected = (
        each("a", padding="max_length", max_length=3).sequence_ids() for each in both(original)
    )
    assert found == expected


def test_unknown_text_is_trimmed():
    backend = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1.0)], 0))
    backend.post_processor = processors.ByteLevel(trim_offsets=True)
    for tokenizer in both(stock(backend)):
        assert tokenizer("a z a", return_offsets_mapping=True).offset_mapping[1] == (2, 3)
        assert tokenizer("a z a").token_to_chars(1) == (2, 3)


def test_encodings_are_the_stock_backends_own_objects():
    def used(tokenizer):
        first, second = tokenizer(LINES[:2], truncation=True, max_length=9, stride=2), tokenizer("a", "b")
        tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()  # too late for these results
        tokenizer.add_tokens(["quick"])
        rows = first.encodings + second.encodings
        found = [state(rows), state([Encoding.merge(rows)])]
        first[0].pad(12, direction="left")
        first[1].truncate(3)
        return [*found, state(first.encodings), first.word_ids(0), first.tokens(1)]

    found, expected = map(used, both(stock()))
    assert found == expected and expected[0][0][-1]


def test_a_result_is_pickled_as_the_originals():
    fast, original = both(stock())
    for twin in pickle.loads(pickle.dumps(fast(LINES))), copy.deepcopy(fast(LINES)):
        assert type(twin) is BatchEncoding and twin == original(LINES)
        assert state(twin.encodings) == state(original(LINES).encodings)


def test_a_call_leaves_its_way_with_special_tokens_on_the_backend():
    for tokenizer in both(stock()):
        for splits in True, False:
            tokenizer("a", split_special_tokens=splits)
            assert (tokenizer.backend_tokenizer.encode("<s>").ids != [1]) == splits


@pytest.mark.parametrize("text", [[], "a\ud800", ["a", None], ["a", "b\ud800"], 7])
def test_bad_input_gets_the_originals_error(text):
    fast, original = both(stock())
    with pytest.raises(Exception) as expected:
        original(text)
    with pytest.raises(Exception) as found:
        fast(text)
    assert (found.type, found.value.args) == (expected.type, expected.value.args)


@pytest.mark.parametrize("bug", [TypeError, ValueError, OverflowError])
def test_a_bug_in_the_engine_is_seen(bug, monkeypatch):
    fast = speed_up(stock())

    def fail(*arguments, **options):
        raise bug("a bug")

    monkeypatch.setattr(Engine, "encode_one", fail)
    with pytest.raises(bug, match="a bug"):
        fast("the dog")


def test_methods_that_are_bound_on_the_instance_are_bound_to_the_copy():
    def pad_left(self, *arguments, **options):
        return type(self)._pad(self, *arguments, **options | {"padding_side": self.padding_side})

    def shout(self, text, *arguments, **options):
        return type(self)._encode_plus(self, text.upper(), *arguments, **options)

    original = stock()
    for name, function in (
        ("_pad", pad_left),
        ("_encode_plus", shout),
        ("save_pretrained", type(original).save_pretrained),
    ):
        setattr(original, name, MethodType(function, original))
    fast = speed_up(original)
    assert saved(fast) == saved(original)
    fast.padding_side = "left"
    assert fast.pad({"input_ids": [[7, 7], [7]]}).input_ids[1] == [fast.pad_token_id, 7]
    with backend_unused(fast):
        assert fast("dog") == stock()("DOG")


@pytest.mark.parametrize("is_wrapped_first", [False, True])
def test_a_server_may_wrap_the_class_before_or_after(is_wrapped_first):
    def wrap(tokenizer):
        return as_vllm_pools(as_vllm_caches(tokenizer))

    served = speed_up(wrap(stock())) if is_wrapped_first else wrap(speed_up(stock()))
    for tokenizer in served, pickle.loads(pickle.dumps(served)):
        with backend_unused(tokenizer.borrow()):
            assert tokenizer(LINES) == stock()(LINES)


def test_a_subclass_of_the_original_class_may_be_assigned():
    class Named(PreTrainedTokenizerFast):
        name = "assigned"

    fast = speed_up(stock())
    fast.__class__ = Named
    with backend_unused(fast):
        assert isinstance(fast, Named) and fast(LINES) == stock()(LINES)


def test_it_has_the_methods_of_our_classes():
    fast = speed_up(stock())
    fast.add_tokens(AddedToken("<x>", special=True))
    ids = fast.encode_ordinary("🙂<x>")
    assert ids == fast.encode("🙂<x>", split_special_tokens=True) != fast.encode("🙂<x>")
    assert fast.decode_bytes(fast.encode_bytes(b"\xff a")) == b"\xff a"
    assert "".join(map(fast.incremental_decoder().step, ids)) == "🙂<x>"
    assert (fast.engine, fast.pipeline.model.name) == ("kernels", "BPE")
