"""Every decoder of tokenizer.json, alone and in chains, on each road from ids to text."""

import json
import pickle

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from tests.kernels import components
from tests.kernels.components import DECODER_COMPONENTS

TOKENS = [
    *[
        "[UNK]",
        "a",
        "aa",
        "▁",
        "▁a",
        "▁▁b▁",
        " ",
        "  a",
        "##a",
        "##",
        "a</w>",
        "</w>",
        "<pad>",
        "|",
        ".",
        "n't",
    ],
    *[
        "Ġa",
        "Ã",
        "©",
        "猫",
        "\ufffd",
        "<0x20>",
        "<0x61>",
        "<0xC3>",
        "<0xA9>",
        "<0xa9>",
        "<0xFF>",
        "<0x+A>",
        "<0xZZ>",
    ],
]
pytestmark = pytest.mark.filterwarnings("ignore:the pattern .* runs on `regex`")
SPECIAL, UNUSED = len(TOKENS), len(TOKENS) + 5
rows = st.lists(
    st.lists(st.sampled_from([*range(len(TOKENS)), SPECIAL, UNUSED]), max_size=8), min_size=1, max_size=6
)

SPACES = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
GEMMA = [SPACES, {"type": "ByteFallback"}, {"type": "Fuse"}]
LLAMA = [*GEMMA, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]
LLM_JP = [
    {"type": "ByteFallback"},
    {**SPACES, "pattern": {"Regex": "▁"}},
    {"type": "Fuse"},
    {"type": "Replace", "pattern": {"Regex": r"(?<!\n)^ "}, "content": ""},
]
T5 = [{"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": True}]


def sequence(members):
    return {"type": "Sequence", "decoders": members}


def both(decoder, normalizer=None, normalized=False):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": normalized}
    document = {
        "added_tokens": [{"id": SPECIAL, "content": "<s>", "special": not normalized, **flags}],
        "normalizer": normalizer,
        "decoder": decoder,
        "model": {
            "type": "WordPiece",
            "vocab": {token: id_ for id_, token in enumerate(TOKENS)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    ours = PipelineTokenizer(tokenizer_object=parse_tokenizer_json(document))
    return ours, Tokenizer.from_str(json.dumps(document))


def ids_of(*tokens):
    return list(map(TOKENS.index, tokens))


def assert_same_text(ours, stock, rows, skip=False):
    expected = stock.decode_batch(rows, skip)
    assert [ours.decode(row, skip) for row in rows] == expected
    assert ours.batch_decode(rows * 64, skip) == expected * 64
    assert ours.backend_tokenizer.decode_batch(rows, skip) == expected
    stream = ours.incremental_decoder(skip)
    for row, text in zip(rows, expected, strict=True):
        assert "".join(map(stream.step, row)) + stream.flush() == text
        assert "\ufffd" in text or ours.decode_bytes(row, skip) == text.encode()
        tokens = [token for token in map(stock.id_to_token, row) if token is not None]
        assert ours.convert_tokens_to_string(tokens) == stock.decode(row, False)


@pytest.mark.parametrize("kind", DECODER_COMPONENTS)
@settings(max_examples=30)
@given(drawn=st.data(), rows=rows, skip=st.booleans())
def test_each_decoder_gives_the_stock_text(kind, drawn, rows, skip):
    assert_same_text(*both(drawn.draw(DECODER_COMPONENTS[kind])), rows, skip)


@settings(max_examples=400)
@given(decoder=components.decoders, rows=rows, skip=st.booleans())
def test_chains_give_the_stock_text(decoder, rows, skip):
    assert_same_text(*both(decoder), rows, skip)


@pytest.mark.parametrize("chain", [GEMMA, LLAMA, LLM_JP, T5], ids=["gemma", "llama", "llm-jp", "t5"])
@settings(max_examples=60)
@given(rows=rows, skip=st.booleans())
def test_published_chains_give_the_stock_text(chain, rows, skip):
    assert_same_text(*both(sequence(chain)), rows, skip)


@pytest.mark.parametrize("chain", [LLAMA, LLM_JP], ids=["llama", "llm-jp"])
def test_a_stream_holds_back_only_a_run_of_bytes(chain):
    ours, _ = both(sequence(chain))
    stream = ours.incremental_decoder()
    assert list(map(stream.step, ids_of("▁a", "▁a", "<0xC3>"))) == ["a", " a", ""]
    stream = pickle.loads(pickle.dumps(stream))
    assert list(map(stream.step, ids_of("<0xA9>", ".", "<0x61>", "<0xFF>"))) == ["", "é.", "", ""]
    assert stream.flush() == "\ufffd\ufffd"


def test_decode_bytes_keeps_a_run_that_is_not_text():
    ours, _ = both(sequence(LLAMA))
    assert ours.decode_bytes(ids_of("▁a", "<0x61>", "<0xFF>")) == b"aa\xff"


def test_strip_at_the_end_of_tokens():
    ours, stock = both({"type": "Strip", "content": "▁", "start": 1, "stop": 2})
    assert_same_text(ours, stock, [ids_of("▁▁b▁", "▁a", "aa")])
    assert ours.decode(ids_of("▁", "a")) == "a"  # The stock backend panics here.


@pytest.mark.skipif(tokenizers.__version__.startswith("0.22"), reason="tokenizers 0.22 loses the space")
def test_a_normalized_added_token_decodes_with_the_space_that_it_took():
    marks = [{"type": "Prepend", "prepend": "▁"}, {**SPACES, "pattern": {"String": " "}, "content": "▁"}]
    ours, stock = both(sequence(LLAMA), {"type": "Sequence", "normalizers": marks}, normalized=True)
    ids = ours.encode("a <s>")
    assert ours.decode(ids) == stock.decode(ids) == "a <s>"


@pytest.mark.parametrize(
    "decoder",
    [
        {"type": "Metaspace", "replacement": "ab"},
        {"type": "Strip", "content": " ", "start": -1, "stop": 0},
        {"type": "Replace", "pattern": {"Glob": "*"}, "content": ""},
    ],
)
def test_impossible_settings_are_refused_by_name(decoder):
    with pytest.raises(ValueError, match=decoder["type"]):
        both(decoder)
