"""The call and decoding against `PreTrainedTokenizerFast`, on the same vocabulary."""

import json
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cache, partial
from importlib.util import find_spec
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, BatchEncoding, PreTrainedTokenizerBase, PreTrainedTokenizerFast

from hf_tokenizers_ext import PipelineTokenizer, RegexBPETokenizer, WordPieceTokenizer, load, speed_up
from hf_tokenizers_ext.runtime.api.encodings import SCANNED_TOKENS
from hf_tokenizers_ext.runtime.api.spans import MANY_SPANS
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS
from tests.runtime.tiny_tokenizers import BERT_ROLES, BPE_ROLES, LINES, bpe_backend, wordpiece_backend
from tests.speeding.parity import backend_unused
from tests.versions import ON_TRANSFORMERS_4, UNNAMED_TOKENS, needs_transformers_5

VARIANTS = ("gpt2", "roberta", "prefix-space", "llama", "bert", "bert-cased")
FRAGMENTS = [
    *(
        "the",
        " dog",
        " Hello",
        " world",
        "It's",
        " n't",
        " 1,024",
        " café",
        "e\u0301",
        "ﬁ",
        "日本語",
        "🙂",
        "x",
        ".",
    ),
    *(" ", "  ", "\n", "\u3000", "<s>", "</s>", "<mask>", "[MASK]", "[SEP]", "<tool>", "<end>"),
]
STOCK_REFUSALS = (
    "Truncation error",
    "is not a multiple of pad_to_multiple_of",
    "`stride` must be strictly less",
    "stride set to",
    *(["text input must be of type"] if ON_TRANSFORMERS_4 else []),  # pairs of word lists, as tuples
)
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=9).map("".join)
words = st.lists(texts.map(lambda text: text[:8]), min_size=1, max_size=4)


def backend_for(variant):
    if variant.startswith("bert"):
        return wordpiece_backend(lowercase=variant == "bert")
    backend = bpe_backend()
    if variant == "gpt2":
        backend.post_processor = processors.ByteLevel(trim_offsets=False)
    elif variant == "roberta":
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1), add_prefix_space=False)
    elif variant == "prefix-space":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        backend.post_processor = processors.ByteLevel(trim_offsets=True, add_prefix_space=True)
    else:
        backend.normalizer = normalizers.NFKC()
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(PATTERNS["cl100k"]), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        backend.post_processor = processors.TemplateProcessing(
            single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)]
        )
    return backend


def class_and_roles(variant):
    return (WordPieceTokenizer, BERT_ROLES) if variant.startswith("bert") else (RegexBPETokenizer, BPE_ROLES)


@cache
def both(variant):
    backend = backend_for(variant)
    backend.add_tokens(
        [AddedToken("<tool>", normalized=False), AddedToken("<end>", rstrip=True, normalized=False)]
    )
    kind, roles = class_and_roles(variant)
    ours = kind(tokenizer_object=backend, **roles)
    if variant == "prefix-space":  # transformers 4 would turn the backend's off
        roles = roles | {"add_prefix_space": True}
    return ours, PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=ours.model_input_names, **roles
    )


@st.composite
def calls(draw):
    is_split = draw(st.integers(0, 3)) == 0
    text = words if is_split else texts
    size = draw(st.none() | st.integers(1, 3))
    side = text if size is None else st.lists(text, min_size=size, max_size=size)
    call = {"text": draw(side), "is_split_into_words": is_split}
    shape = draw(st.sampled_from(["single", "single", "pair", "pair", "zipped", "target"]))
    if shape == "zipped" and size:
        call["text"] = list(zip(call["text"], draw(side), strict=True))
    elif shape != "single":
        call["text_target" if shape == "target" else "text_pair"] = draw(side)
    if draw(st.booleans()):
        call["truncation"] = draw(st.sampled_from([True, True, "only_first", "only_second"]))
        call |= {"max_length": draw(st.integers(4, 24)), "stride": draw(st.sampled_from([0, 0, 1, 2]))}
    if draw(st.booleans()):
        call["padding"] = draw(st.sampled_from(["longest", "max_length"]))
        call["padding_side"] = draw(st.sampled_from([None, "left", "right"]))
        call["pad_to_multiple_of"] = draw(st.sampled_from([None, None, 4]))
        call.setdefault("max_length", 12 if call["padding"] == "max_length" else None)
    results = (
        "token_type_ids",
        "attention_mask",
        "overflowing_tokens",
        "special_tokens_mask",
        "offsets_mapping",
    )
    for flag in (
        "add_special_tokens",
        "split_special_tokens",
        "return_length",
        *(f"return_{r}" for r in results),
    ):
        if draw(st.booleans()):
            call[flag] = draw(st.booleans())
    return call


def alignment(encoded):
    def look_ups(row):
        sequences = range(row.n_sequences)
        return (
            [
                (row.token_to_chars(i), row.token_to_word(i), row.token_to_sequence(i))
                for i in range(len(row))
            ],
            [(row.char_to_token(i, s), row.char_to_word(i, s)) for i in range(12) for s in sequences],
            [(row.word_to_tokens(i, s), row.word_to_chars(i, s)) for i in range(5) for s in sequences],
        )

    fields = attrgetter("ids", "offsets", "word_ids", "sequence_ids", "attention_mask", "special_tokens_mask")
    return [(fields(row), look_ups(row)) for row in encoded._encodings]


def is_ragged(encoded):
    return len({len(row) for row in encoded["input_ids"]}) > 1


def stock_result(stock, call):
    """None for a call that cannot be met. Any exception but those known is a fault of the test."""
    try:
        return stock(**call)
    except BaseException as refusal:  # a stride that is too wide panics in Rust
        if not any(known in str(refusal) for known in STOCK_REFUSALS):
            raise
        if "stride" not in str(refusal):
            return None
    # The stock backend also refuses a stride that no overflowing row would use. We ignore that one.
    result = stock_result(stock, call | {"stride": 0})
    texts_of_rows = (result or {}).get("overflow_to_sample_mapping", [])
    return result if len(set(texts_of_rows)) == len(texts_of_rows) else None


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=250)
@given(call=calls(), side=st.sampled_from(["left", "right"]))
def test_any_call_gives_the_stock_result(variant, call, side):
    ours, stock = both(variant)
    ours.truncation_side = stock.truncation_side = side
    expected = stock_result(stock, call)
    if expected is None:
        with pytest.raises(ValueError):
            ours(**call)
        return
    result = ours(**call)
    if call.get("padding") and "overflow_to_sample_mapping" in expected and is_ragged(expected):
        # The stock backend pads to the longest first row, though an overflow row can be longer.
        assert call["padding"] == "max_length" or not is_ragged(result)
        unpadded = call | {"padding": False}
        result, expected = ours(**unpadded), stock_result(stock, unpadded)
    if variant == "roberta" and call.get("return_overflowing_tokens") and "token_type_ids" in expected:
        # The stock backend leaves type 1 in RoBERTa's overflow rows, which its embedding does not have.
        expected["token_type_ids"] = [[0] * len(row) for row in expected["token_type_ids"]]
    assert dict(result) == dict(expected)
    assert alignment(result) == alignment(expected)


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=40)
@given(text=texts | st.lists(texts, min_size=1, max_size=3), special=st.booleans())
def test_the_call_without_options_gives_the_stock_result(variant, text, special):
    ours, stock = both(variant)
    result, expected = ours(text, add_special_tokens=special), stock(text, add_special_tokens=special)
    assert dict(result) == dict(expected)
    assert alignment(result) == alignment(expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_large_call_gives_the_stock_offsets(variant):
    """Its tuples are shared, but for those of wide tokens and of tokens far into a text."""
    text = " ".join([*LINES * 12, "<end>" + " " * 20, "x" * 120, *LINES * 8])
    call = {"text": ["a dog", " the"], "text_pair": [text, text[::-1]], "return_offsets_mapping": True}
    call |= {"truncation": "only_second", "max_length": 384, "stride": 9, "return_overflowing_tokens": True}
    result, expected = (tokenizer(**call).offset_mapping for tokenizer in both(variant))
    assert result == expected and sum(map(len, result)) > 2 * MANY_SPANS


@cache
def all_three(variant):
    ours, stock = both(variant)
    return ours, speed_up(stock), stock


@contextmanager
def on_kernels(tokenizer, expected):
    """A sped-up tokenizer may hand over only a call that ends in an error."""
    is_sped_up = not isinstance(tokenizer, PipelineTokenizer)
    with backend_unused(tokenizer) if is_sped_up and not isinstance(expected, type) else nullcontext():
        yield


def outcome(function, *arguments, **options):
    """Equal only for results with the same keys, types, shapes and values, or for the same kind of error."""

    def described(column):
        if isinstance(column, np.ndarray) and column.dtype.hasobject:
            return [row.tolist() for row in column]
        return (
            (type(column), column.dtype, column.shape, column.tolist())
            if hasattr(column, "dtype")
            else column
        )

    try:
        result = function(*deepcopy(arguments), **options)
    except Exception as error:  # the stock backend raises nothing narrower
        return type(error)
    return isinstance(result, BatchEncoding), [(key, described(column)) for key, column in result.items()]


tensor_types = st.sampled_from(["np", "pt"] if find_spec("torch") else ["np"])
one_text_options = st.fixed_dictionaries(
    {},
    optional={
        "add_special_tokens": st.booleans(),
        "truncation": st.sampled_from([True, False, "only_first"]),
        "max_length": st.integers(2, 9),
        "return_offsets_mapping": st.booleans(),
        "return_tensors": tensor_types,
    },
)


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=100)
@given(text=texts, options=one_text_options, side=st.sampled_from(["left", "right"]))
def test_the_direct_call_of_one_text_gives_the_stock_result(variant, text, options, side):
    *fast, stock = all_three(variant)
    for tokenizer in fast:
        tokenizer.truncation_side = stock.truncation_side = side
        with on_kernels(tokenizer, expected := outcome(stock, text, **options)):
            assert outcome(tokenizer, text, **options) == expected
            assert alignment(tokenizer(text, **options)) == alignment(stock(text, **options))
    assert fast[1].backend_tokenizer.truncation == stock.backend_tokenizer.truncation


@pytest.mark.parametrize("variant", ["roberta", "llama", "bert"])
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@settings(max_examples=150)
@given(
    text=texts | st.lists(texts, min_size=2, max_size=4),
    options=st.fixed_dictionaries(
        {
            "add_special_tokens": st.booleans(),
            "return_offsets_mapping": st.booleans(),
            "truncation": st.booleans(),
            "max_length": st.sampled_from([2, 4, 12]),
            "padding": st.sampled_from([False, "longest", "max_length"]),
            "pad_to_multiple_of": st.sampled_from([None, 2]),
            "padding_side": st.sampled_from(["left", "right"]),
        }
    ),
    side=st.sampled_from(["left", "right"]),
)
def test_the_direct_call_truncates_and_pads_as_the_stock_one(variant, text, options, side):
    *fast, stock = all_three(variant)
    for tokenizer in fast:
        tokenizer.truncation_side = stock.truncation_side = side
        with on_kernels(tokenizer, expected := stock(text, **options)):
            result = tokenizer(text, **options)
            assert dict(result) == dict(expected)
            assert alignment(result) == alignment(expected)


def whole(encoding):
    return type(encoding), json.loads(encoding.__getstate__())


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=100)
@given(call=calls(), side=st.sampled_from(["left", "right"]))
def test_any_call_through_speed_up_is_the_originals_in_every_answer(variant, call, side):
    _, fast, stock = all_three(variant)
    fast.truncation_side = stock.truncation_side = side
    call["stride"] = 0  # The stock backend panics at one that is too wide.
    if isinstance(expected := outcome(stock, **call), type):
        assert outcome(fast, **call) == expected
        return
    expected, result = stock(**call), fast(**call)
    assert dict(result) == dict(expected) and alignment(result) == alignment(expected)
    rows = range(len(expected.encodings))
    assert list(map(result.tokens, rows)) == list(map(expected.tokens, rows))
    assert list(map(whole, result.encodings)) == list(map(whole, expected.encodings))


@pytest.mark.parametrize(
    "options",
    [
        {"add_special_tokens": None},
        {"is_split_into_words": None},
        {"truncation": True, "max_length": 8, "stride": -1},
        {"truncation": True, "max_length": -8},
    ],
)
@pytest.mark.parametrize("text", ["the dog", ["the", "dog"]])
def test_options_that_the_stock_backend_refuses_are_refused(text, options):
    ours, fast, stock = all_three("bert")
    assert outcome(fast, text, **options) == outcome(stock, text, **options) in (TypeError, OverflowError)
    for method in ours, ours.encode:
        with pytest.raises(ValueError, match="must"):
            method(text, **options)


def test_look_ups_take_any_kind_of_integer(torch):
    ours, stock = (tokenizer("the lazy dog", "a fox") for tokenizer in both("bert"))
    for name in "word_to_tokens", "word_to_chars", "char_to_token", "char_to_word":
        for one in torch.tensor(1), np.int8(1):
            assert getattr(ours, name)(one) == getattr(stock, name)(one) is not None
            found, expected = (getattr(each, name)(0, 0, sequence_index=one) for each in (ours, stock))
            assert found == expected is not None


@pytest.mark.parametrize("is_lent", [False, True])
def test_a_special_token_stays_special_when_it_is_added_again(is_lent, tmp_path):
    ours, stock = (
        kind(tokenizer_object=bpe_backend(), **BPE_ROLES)
        for kind in (RegexBPETokenizer, PreTrainedTokenizerFast)
    )
    before = speed_up(stock)
    for tokenizer in ours.backend_tokenizer if is_lent else ours, stock, before:
        assert tokenizer.add_tokens(["</s>"]) == 1
    ours.save_pretrained(tmp_path)
    expected = stock("a</s>", split_special_tokens=True).input_ids
    assert stock.eos_token_id not in expected
    for tokenizer in ours, before, speed_up(stock), load(stock), load(tmp_path):
        assert tokenizer("a</s>", split_special_tokens=True).input_ids == expected
        for count in 1, 100:
            assert tokenizer.decode([stock.eos_token_id] * count, skip_special_tokens=True) == ""


@pytest.mark.parametrize("variant", VARIANTS)
def test_characters_find_the_stock_tokens_in_a_long_row(variant):
    pair = "".join(FRAGMENTS), " ".join(LINES[:4])
    result, expected = (tokenizer(*pair)[0] for tokenizer in both(variant))
    assert len(result) > SCANNED_TOKENS
    for sequence, text in enumerate(pair):
        for at in range(len(text) + 1):
            assert result.char_to_token(at, sequence) == expected.char_to_token(at, sequence)


@pytest.mark.parametrize("variant", ["roberta", "bert"])
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@settings(max_examples=200)
@given(
    inputs=st.tuples(texts) | st.tuples(texts, texts) | st.tuples(words),
    options=one_text_options,
    more=st.fixed_dictionaries(
        {},
        optional={
            "is_split_into_words": st.booleans(),
            "padding": st.sampled_from([True, False, "max_length"]),
            "pad_to_multiple_of": st.just(3),
            "padding_side": st.just("left"),
            **{
                f"return_{key}": st.booleans()
                for key in ("attention_mask", "special_tokens_mask", "token_type_ids")
            },
        },
    ),
)
def test_options_mean_what_they_do_when_transformers_reads_them(variant, inputs, options, more):
    options = options | more | ({"max_length": options["max_length"] + 3} if "max_length" in options else {})
    *fast, stock = all_three(variant)
    for tokenizer in fast:
        tokenizer.truncation_side = stock.truncation_side
        the_long_way = outcome(partial(PreTrainedTokenizerBase.__call__, tokenizer), *inputs, **options)
        assert outcome(tokenizer, *inputs, **options) == the_long_way
    is_odd = options.get("is_split_into_words") and isinstance(inputs[0], str)  # We refuse a str as words.
    with nullcontext() if is_odd else on_kernels(fast[1], outcome(stock, *inputs, **options)):
        assert outcome(fast[1], *inputs, **options) == outcome(stock, *inputs, **options)
    for setting in "truncation", "padding":
        assert getattr(fast[1].backend_tokenizer, setting) == getattr(stock.backend_tokenizer, setting)


@pytest.mark.parametrize("variant", ["gpt2", "prefix-space", "bert"])
@settings(max_examples=100)
@given(call=calls(), tensor_type=tensor_types)
def test_any_call_gives_tensors_of_its_lists(variant, call, tensor_type):
    def converted(**call):
        """As the stock class does it. A text that came alone becomes a batch of one."""
        lists = ours(**call)
        is_alone = not any(isinstance(row, list) for row in lists["input_ids"])
        rows = {key: [row] if is_alone and key != "length" else row for key, row in lists.items()}
        return BatchEncoding(rows, tensor_type=tensor_type)

    ours, _ = both(variant)
    assert outcome(ours, **call, return_tensors=tensor_type) == outcome(converted, **call)


EXTRAS = {
    "attention_mask": lambda ids: [1] * len(ids),
    "token_type_ids": lambda ids: [id_ % 2 for id_ in ids],
    "special_tokens_mask": lambda ids: [id_ < 4 for id_ in ids],
    "label": len,
    "labels": list,  # which nobody pads
    "scores": lambda ids: [1, len(ids) / 2],
    "flags": lambda ids: [True, bool(ids)],
    "names": lambda ids: [1, "one"],
}


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@settings(max_examples=300)
@given(
    rows=st.lists(st.lists(st.integers(0, 99), max_size=5), min_size=1, max_size=3),
    extras=st.sets(st.sampled_from(list(EXTRAS)), max_size=2),
    form=st.sampled_from(["rows", "rows", "columns", "one row", "arrays"]),
    tensor_type=tensor_types | st.none(),
    options=st.fixed_dictionaries(
        {},
        optional={
            "padding": st.sampled_from([False, "longest", "max_length"]),
            "max_length": st.just(4),
            "pad_to_multiple_of": st.just(4),
            "padding_side": st.just("left"),
            "return_attention_mask": st.booleans(),
        },
    ),
)
def test_pad_gives_the_stock_result(rows, extras, form, tensor_type, options):
    batch = [{"input_ids": ids, **{key: EXTRAS[key](ids) for key in sorted(extras)}} for ids in rows]
    batch = {
        "rows": batch,
        "columns": {key: [row[key] for row in batch] for key in batch[0]},
        "one row": batch[0],
        "arrays": [row | {"input_ids": np.array(row["input_ids"], np.int32)} for row in batch],
    }[form]
    ours, fast, stock = (
        outcome(tokenizer.pad, batch, return_tensors=tensor_type, **options)
        for tokenizer in all_three("bert")
    )
    assert ours == fast == stock


@pytest.mark.parametrize("tensor_type", ["np", "pt"])
def test_tensors_own_their_memory_and_can_grow(tensor_type):
    if tensor_type == "pt":
        pytest.importorskip("torch")
    options = {"return_offsets_mapping": True, "return_tensors": tensor_type}
    for tokenizer in all_three("bert"):
        for result in (
            tokenizer("the dog", **options),
            tokenizer("the dog", "a fox", return_length=True, **options),
            tokenizer(["the dog", "a"], padding=True, **options),
            tokenizer.pad([{"input_ids": [5, 6]}, {"input_ids": [7]}], return_tensors=tensor_type),
        ):
            for column in result.values():
                numbers = column.reshape(-1).tolist()
                if tensor_type == "pt":
                    column.resize_(1000)
                else:
                    column.resize(1000, refcheck=False)
                column[-1] = 7
                assert column[: len(numbers)].tolist() == numbers and column[-1] == 7


def test_tensors_go_to_torchs_default_device(torch):
    with torch.device("meta"):
        for text in "the dog", ["the", "dog"]:
            assert {each(text, return_tensors="pt").input_ids.device.type for each in both("bert")} == {
                "meta"
            }


@pytest.mark.parametrize("text", ["the dog", ["the dog"], ["the dog", "a"]])
@pytest.mark.parametrize("options", [{}, {"return_offsets_mapping": True}, {"return_length": True}])
def test_changing_a_result_leaves_its_encodings_alone(text, options):
    result, expected = (tokenizer(text, **options) for tokenizer in both("gpt2"))
    for column in result.values():
        (column[0] if isinstance(column[0], list) else column).clear()
    assert alignment(result) == alignment(expected)


@pytest.mark.parametrize("variant", ["roberta", "bert"])
@pytest.mark.parametrize("text", ["the dog", "", LINES[:3]])
@pytest.mark.parametrize("tensor_type", ["np", "pt"])
def test_tensors_have_the_stock_shapes_and_types(variant, text, tensor_type):
    if tensor_type == "pt":
        pytest.importorskip("torch")
    options = {"padding": True, "truncation": True, "max_length": 9, "return_overflowing_tokens": True}
    options |= {"return_offsets_mapping": True, "return_length": True, "return_tensors": tensor_type}
    result, expected = (tokenizer(text, **options) for tokenizer in both(variant))
    assert list(result) == list(expected)
    for key in expected:
        assert (type(result[key]), result[key].dtype) == (type(expected[key]), expected[key].dtype)
        assert np.array_equal(result[key], expected[key])


@pytest.mark.parametrize("variant", ["gpt2", "bert"])
@given(data=st.data(), skip=st.booleans(), clean_up=st.booleans())
def test_any_ids_decode_to_the_stock_text(variant, data, skip, clean_up):
    ours, stock = both(variant)
    ids = data.draw(st.lists(st.integers(0, len(ours) + 3) | st.integers(0, 12), max_size=12))
    options = {"skip_special_tokens": skip, "clean_up_tokenization_spaces": clean_up}
    assert ours.decode(ids, **options) == stock.decode(ids, **options)
    tokens = stock.convert_ids_to_tokens(ids)
    assert ours.convert_ids_to_tokens(ids) == tokens
    known = [token for token in tokens if token is not None]
    for row in known, [*known, "no such token"]:
        assert ours.convert_tokens_to_ids(row) == stock.convert_tokens_to_ids(row)
    assert ours.convert_ids_to_tokens(ids, skip) == stock.convert_ids_to_tokens(ids, skip)
    assert ours.convert_tokens_to_string(known) == stock.convert_tokens_to_string(known)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_saved_folder_gives_the_stock_class_the_same_results(variant, tmp_path):
    ours, _ = both(variant)
    ours.save_pretrained(tmp_path)
    twin = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert type(twin) is PreTrainedTokenizerFast
    batch = [*LINES, "".join(FRAGMENTS)]
    options = {"return_offsets_mapping": True, "return_token_type_ids": True, "padding": True}
    assert dict(twin(batch, batch[::-1], **options)) == dict(ours(batch, batch[::-1], **options))
    assert twin.batch_decode(twin(batch).input_ids) == ours.batch_decode(ours(batch).input_ids)


@pytest.mark.parametrize("variant", ["gpt2", "bert"])
def test_adding_tokens_gives_the_stock_ids_and_counts(variant):
    kind, roles = class_and_roles(variant)
    results = []
    for tokenizer in (
        each(tokenizer_object=backend_for(variant), **roles) for each in (kind, PreTrainedTokenizerFast)
    ):
        counts = [
            tokenizer.add_tokens(["brown fox", "the", "brown fox"]),
            tokenizer.add_tokens(AddedToken("do", single_word=True)),
            tokenizer.add_special_tokens({"sep_token": "<sep>", UNNAMED_TOKENS: ["<a>", "<b>"]}),
            tokenizer.add_tokens(["brown fox"], special_tokens=True),
        ]
        flags = {id_: token.__getstate__() for id_, token in tokenizer.added_tokens_decoder.items()}
        ids = tokenizer([*LINES, "do<a> do <sep>"]).input_ids
        results.append((counts, flags, ids, len(tokenizer), tokenizer.get_vocab(), tokenizer.all_special_ids))
    assert results[0] == results[1]


def test_tokens_outside_the_vocabulary_join_as_in_the_stock_backend():
    ours, stock = both("gpt2")
    tokens = ["ĠtheĠdog", "Ġfox", "ĠcafÃ©s", "語 "]
    assert ours.convert_tokens_to_string(tokens) == stock.convert_tokens_to_string(tokens)


@needs_transformers_5
@pytest.mark.parametrize("setting", ["add_bos_token", "add_eos_token"])
@pytest.mark.parametrize("wanted", [True, False])
def test_bos_and_eos_can_be_switched_after_their_tokens_changed(setting, wanted):
    results = []
    for kind in (RegexBPETokenizer, PreTrainedTokenizerFast):
        tokenizer = kind(tokenizer_object=bpe_backend(), **BPE_ROLES)
        tokenizer.add_bos_token = tokenizer.add_eos_token = True
        tokenizer.add_special_tokens({"bos_token": "<go>", "eos_token": "<stop>"})
        setattr(tokenizer, setting, wanted)
        results.append(tokenizer("the dog", "a fox").input_ids)
    assert results[0] == results[1]
