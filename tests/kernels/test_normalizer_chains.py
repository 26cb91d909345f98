"""Every normalizer of tokenizer.json, alone and in chains: the text, where each byte came from, and cuts."""

import json
from base64 import b64decode, b64encode
from functools import cache
from itertools import product

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from hf_tokenizers_ext.runtime.engine.engine import Engine
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from hf_tokenizers_ext.runtime.steps.normalizers import NORMALIZERS, Precompiled
from hf_tokenizers_ext.runtime.steps.step import Cut
from hf_tokenizers_ext.runtime.text.gathering import rewritten
from tests.kernels import components
from tests.kernels.components import (
    GRAPHEME_PARTS,
    NORMALIZER_COMPONENTS,
    charsmap,
    guarded,
    normalizer_texts,
)
from tests.kernels.vocabularies import BYTE_VOCAB, EVERY_CHARACTER, assert_same_as_stock

pytestmark = pytest.mark.filterwarnings("ignore:the pattern .* runs on `regex`")
texts = st.lists(normalizer_texts, min_size=1, max_size=4)


def document(normalizer):
    """Each byte is a token, so the offsets show every origin."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {
        "added_tokens": [{"id": 256, "content": "``", **flags}],
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False},
        "model": {"type": "BPE", "vocab": BYTE_VOCAB, "merges": []},
    }


def stock(normalizer):
    return Tokenizer.from_str(json.dumps(document(normalizer)))


def normalized(normalizer, texts):
    stages = [stage for step in NORMALIZERS.read(normalizer) if (stage := step.rewriter())]
    return [text.decode() for text in rewritten(stages, texts)]


def assert_same_text(normalizer, texts):
    assert normalized(normalizer, texts) == list(map(stock(normalizer).normalizer.normalize_str, texts))


def assert_same_offsets(normalizer, texts):
    parsed = parse_tokenizer_json(document(normalizer))
    written = NORMALIZERS.write(parsed.pipeline.normalizers)
    assert NORMALIZERS.read(written) == parsed.pipeline.normalizers
    assert_same_as_stock(
        Engine(parsed.pipeline.with_stock_offsets(), parsed.added_tokens), stock(normalizer), texts
    )
    assert_same_as_stock(Engine(parsed.pipeline, parsed.added_tokens), stock(guarded(normalizer)), texts)


def precompiled(rules):
    return {"type": "Precompiled", "precompiled_charsmap": charsmap(rules)}


@cache
def t5_normalizer():
    with open(hf_hub_download("google-t5/t5-small", "tokenizer.json"), encoding="utf-8") as file:
        return json.load(file)["normalizer"]


@pytest.mark.parametrize("kind", NORMALIZER_COMPONENTS)
@settings(max_examples=40)
@given(drawn=st.data(), texts=texts)
def test_each_normalizer_gives_the_stock_text_and_offsets(kind, drawn, texts):
    assert_same_offsets(drawn.draw(NORMALIZER_COMPONENTS[kind]), texts)


@settings(max_examples=300)
@given(normalizer=components.normalizers, texts=texts)
def test_chains_give_the_stock_text_and_offsets(normalizer, texts):
    assert_same_offsets(normalizer, texts)


@pytest.mark.kernels_only
@settings(max_examples=300)
@given(normalizer=st.one_of(*NORMALIZER_COMPONENTS.values()), text=normalizer_texts)
def test_a_harmless_cut_changes_nothing(normalizer, text):
    (step,) = NORMALIZERS.read(normalizer)
    for at in range(1, len(text)):
        if step.cut(text[:at], text[at:]) is Cut.HARMLESS:
            whole, *sides = normalized(normalizer, [text, text[:at], text[at:]])
            assert "".join(sides) == whole


@pytest.mark.parametrize(
    "normalizer",
    [
        precompiled({"a": "株式会社" * 5, "b": ""}),
        {"type": "Replace", "pattern": {"String": "a"}, "content": "株式会社" * 5},
        {"type": "Replace", "pattern": {"Regex": r"\s{2,}"}, "content": "株式会社" * 5},
        {"type": "Prepend", "prepend": "株式会社" * 50},
        {"type": "Sequence", "normalizers": [{"type": "ByteLevel"}] * 4},
    ],
    ids=lambda normalizer: normalizer["type"],
)
def test_text_that_grows_past_its_buffers(normalizer):
    assert_same_offsets(normalizer, ["a  b" * 300, *["x" * at + "a \u3000é" for at in range(130)]])


@pytest.mark.parametrize(
    "pattern", [{"String": ""}, *({"Regex": each} for each in (r"(?<!\n)^", "^", "a*", "$", r"\b"))]
)
def test_empty_matches_are_replaced_too(pattern):
    normalizer = {"type": "Replace", "pattern": pattern, "content": "▁"}
    model = {
        "type": "BPE",
        "vocab": {token: id_ for id_, token in enumerate([*"▁aé \n", "▁a"])},
        "merges": [["▁", "a"]],
    }
    entries = document(normalizer) | {"pre_tokenizer": None, "model": model}
    entries["added_tokens"][0]["id"] = len(model["vocab"])
    parsed = parse_tokenizer_json(entries)
    texts = ["", "a", "é aa\né\n", "a``é``", *["é"] * 900]
    assert_same_as_stock(
        Engine(parsed.pipeline, parsed.added_tokens), Tokenizer.from_str(json.dumps(entries)), texts
    )


def test_precompiled_books_removals_as_the_stock_backend_does():
    texts = ["".join(parts) for parts in product(["a", "b", "c", "é", "e\u0301"], repeat=4)]
    assert_same_offsets(precompiled({"a": "xyz", "b": "", "e": "", "é": "e"}), texts)


@pytest.mark.kernels_only
def test_precompiled_finds_the_stock_grapheme_clusters():
    """With a rule for every character, the length of the result shows which clusters are short."""
    texts = ["".join(parts) + "\u0301" for parts in product(GRAPHEME_PARTS, repeat=3)]
    texts += [first + text for first in "©क" for text in texts if text[0] in "\u094d\u200d\u0301"]
    assert_same_text(precompiled(dict.fromkeys(GRAPHEME_PARTS, "x")), texts)


@settings(max_examples=100)
@given(texts=texts)
def test_the_rules_of_t5(texts):
    assert_same_offsets(t5_normalizer(), texts)


@pytest.mark.parametrize("removed", ["\x01", "\x7f\x1b\x8f"])
def test_offsets_after_what_t5_removes_from_the_start_cover_the_right_text(removed):
    parsed = parse_tokenizer_json(document(t5_normalizer()))
    text = f"{removed}ab ``{removed}cd"
    spans = Engine(parsed.pipeline, parsed.added_tokens).encode_aligned([text]).spans
    assert [text[start:end] for start, end in spans] == [*"ab ", "``", *"cd"]


def test_a_removed_start_still_gets_the_mark_of_a_first_word():
    first = {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}
    entries = document(t5_normalizer()) | {"pre_tokenizer": first}
    parsed, texts = parse_tokenizer_json(entries), ["\x01a b``\x01c"]
    assert_same_as_stock(
        Engine(parsed.pipeline, parsed.added_tokens), Tokenizer.from_str(json.dumps(entries)), texts
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["NFD", "NFKD", "Lowercase", "StripAccents", "Nmt", "Precompiled"])
def test_every_code_point(kind):
    normalizer = t5_normalizer() if kind == "Precompiled" else {"type": kind}
    blocks = [EVERY_CHARACTER[at : at + 8192] for at in range(0, len(EVERY_CHARACTER), 8192)]
    assert_same_text(normalizer, [separator.join(block) for block in blocks for separator in ("", "ª")])


@pytest.mark.kernels_only
def test_all_white_space_is_stripped_and_collapsed():
    texts = [f"{character}a{character}{character}b {character}" for character in EVERY_CHARACTER[:0x3100]]
    assert_same_text({"type": "Strip", "strip_left": True, "strip_right": True}, texts)
    assert_same_text({"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}, texts)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "size of its trie"),
        (lambda data: data[:1000], "size of its trie"),
        (lambda data: data[:4] + b"\x00\xfc\xff\x7f" + data[8:], "points outside"),
        (lambda data: data[:-4], "no replacement"),
        (lambda data: data[:-5] + "aé\0".encode(), "no replacement"),
        (lambda data: data + b"\xff", "utf-8"),
    ],
)
def test_a_damaged_charsmap_is_refused(damage, cause):
    data = b64decode(charsmap({"a": "x", "b": "yz"}))
    with pytest.raises(ValueError, match=f"precompiled_charsmap is damaged: .*{cause}"):
        Precompiled(b64encode(damage(data)).decode())
