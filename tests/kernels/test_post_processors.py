"""Post-processors and their sequences: the rows that they give, and what is written back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from hf_tokenizers_ext.runtime.steps.templates import read_template
from tests.kernels.components import post_processors
from tests.kernels.vocabularies import BYTE_VOCAB, texts_of

SPECIAL_TOKENS = {"<s>": 257, "</s>": 258}
COLUMNS = "ids", "type_ids", "special_tokens_mask", "offsets", "word_ids"
BERT = {"type": "BertProcessing", "cls": ["<s>", 257], "sep": ["</s>", 258]}
TRIM = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
texts = texts_of(" ", " a", "b", max_size=4).filter(bool)


def both(post_processor):
    document = {
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False},
        "post_processor": post_processor,
        "model": {"type": "BPE", "vocab": BYTE_VOCAB | {"Ġa": 256} | SPECIAL_TOKENS, "merges": [["Ġ", "a"]]},
    }
    ours = PipelineTokenizer(tokenizer_object=parse_tokenizer_json(document))
    return ours, Tokenizer.from_str(json.dumps(document))


def columns(encoding):
    return {name: getattr(encoding, name) for name in COLUMNS}


def assert_same_rows(post_processor, text, pair, add_special_tokens):
    ours, stock = both(post_processor)
    expected = columns(stock.encode(text, pair, add_special_tokens=add_special_tokens))
    assert columns(ours(text, pair, add_special_tokens=add_special_tokens).encodings[0]) == expected
    written = ours.backend_tokenizer
    assert columns(written.encode(text, pair, add_special_tokens=add_special_tokens)) == expected


@settings(max_examples=200)
@given(post_processors(SPECIAL_TOKENS), texts, st.none() | texts, st.booleans())
def test_rows_are_the_stock_backends(post_processor, text, pair, add_special_tokens):
    assert_same_rows(post_processor, text, pair, add_special_tokens)


def test_offsets_may_be_trimmed_after_the_template():
    assert_same_rows(
        {"type": "Sequence", "processors": [BERT, {**TRIM, "add_prefix_space": False}]}, " a a", "b a", True
    )
    assert_same_rows({"type": "Sequence", "processors": [BERT, TRIM]}, " a a", " a a", True)


@pytest.mark.parametrize(
    ("members", "message"),
    [([BERT, BERT], "BertProcessing after a BertProcessing"), ([TRIM, TRIM], "two .* trim_offsets")],
)
def test_what_no_one_template_expresses_is_refused_by_name(members, message):
    with pytest.raises(ValueError, match=message):
        read_template({"type": "Sequence", "processors": members})
