from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

from hf_tokenizers_ext.runtime.engine.kernel_engine import split_texts
from hf_tokenizers_ext.runtime.engine.pipeline import Preparation, SplitPlan
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS, pattern_name, usual_pattern
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import BertPreTokenizer, Split, WhitespaceSplit
from tests.kernels.published_patterns import PUBLISHED
from tests.kernels.vocabularies import EVERY_CHARACTER, stock_splitter, texts_of

ASCII = [
    *"aAzZsStdDm'''  \t\n\n\r//!.019\x00\x0b\x1c\x7f",
    "re",
    "RE",
    "ll",
    "Ve",
    "'s",
    "   ",
    "word",
    "1234567",
]
BEYOND = [*"éÉǅʰあ漢\u0301\u093e²٣\xa0\x85\u2028\u3000。🙂ſK"]
tricky_texts = texts_of(*ASCII, max_size=70) | texts_of(*ASCII, *BEYOND, max_size=70) | st.text(max_size=70)
WITH_MASKS = [*PATTERNS, "qwen-3.5", "tekken", "kimi", "deepseek-words", "bailing"]
SPLITTERS = [*WITH_MASKS, "bert", "white-space"]


@cache
def splitters(name):
    if name == "bert":
        return SplitPlan(Preparation((), (BertPreTokenizer(),)), {}), pre_tokenizers.BertPreTokenizer()
    if name == "white-space":
        return SplitPlan(Preparation((), (WhitespaceSplit(),)), {}), pre_tokenizers.WhitespaceSplit()
    if name in PUBLISHED:
        stock = pre_tokenizers.Split(Regex(PUBLISHED[name]), "isolated")
        return SplitPlan(Preparation((), (published(name),)), {}), stock
    return SplitPlan(Preparation((), (Split(name),)), {}), stock_splitter(name)


def published(name):
    return Split.from_json({"pattern": {"Regex": PUBLISHED[name]}})


def assert_same_pieces(name, texts):
    plan, stock = splitters(name)
    ours = []
    for text, starts, ends in split_texts(plan, texts):
        data = text.tobytes()
        ours += [data[start:end].decode() for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    assert ours == [piece for text in texts for piece, _ in stock.pre_tokenize_str(text)]


@pytest.mark.parametrize("name", SPLITTERS)
@settings(max_examples=40)
@given(text=tricky_texts)
def test_scanner_equals_its_pattern_at_every_position_in_a_block(name, text):
    # A window starts with a piece, so one long first piece is what moves the text through it.
    assert_same_pieces(name, [text, *("x" * shift + text for shift in range(1, 65))])


VARIED = [
    usual_pattern(by_case, contractions, max_digits, tail_slashes)
    for by_case, contractions, max_digits in product([False, True], [False, True], [1, 3])
    for tail_slashes in sorted({False, by_case})
]


@pytest.mark.parametrize("name", dict.fromkeys([*SPLITTERS, *PUBLISHED, *VARIED]))
def test_scanner_equals_its_pattern_on_dense_random_text(name):
    random = np.random.default_rng(0)
    for fragments in ASCII, ASCII * 4 + BEYOND, [*" \n\r/!a'1"]:
        assert_same_pieces(name, ["".join(random.choice(fragments, size)) for size in range(200)])


@pytest.mark.slow
@pytest.mark.parametrize("name", SPLITTERS)
def test_scanner_equals_its_pattern_on_every_code_point(name):
    """Between these neighbours, each class of character gives pieces that no other class does."""
    for before, after in ("a", "a"), ("!", "1"):
        rows = (EVERY_CHARACTER[at : at + 256] for at in range(0, len(EVERY_CHARACTER), 256))
        assert_same_pieces(name, [before + (after + before).join(row) + after for row in rows])


def test_long_runs_of_spaces_are_halved_as_jais_does():
    assert_same_pieces(
        "jais-2", [" " * length + end for length in range(0, 1100, 7) for end in ("", "a", "\n")]
    )


def test_masks_serve_the_patterns_that_equal_them_on_ascii_and_no_others():
    assert all(Split(pattern).splitter().family for pattern in (*PATTERNS, *VARIED))
    assert {name for name in PUBLISHED if published(name).splitter().family} == {*WITH_MASKS} - {*PATTERNS}
    for near in "{1,3}", "'ll", r"\s+(?!\S)|", "(?i":
        changed = {"{1,3}": "{1,4}", "'ll": "'lll", "(?i": "(?"}.get(near, "")
        family = Split(PATTERNS["cl100k"].replace(near, changed)).splitter().family
        assert family == ("prose" if near == "{1,3}" else None)


@pytest.mark.parametrize("pattern", [r"\w+ \w+é|" + PATTERNS["cl100k"], "[a-z]+é|" + PATTERNS["o200k"]])
def test_a_pattern_may_differ_from_its_masks_in_ascii_that_other_text_follows(pattern):
    assert_same_pieces(pattern, ["one two three fouré five aBcé " * 9, "x" * 70 + " " + "y" * 70 + "é"])


@pytest.mark.parametrize("pattern", [r"(\w)(\w)?", r"\p{L}+", r"\d*", r"^.|.$", r"\p{Lu}\p{Ll}*|\p{So}|\s"])
@given(text=tricky_texts.filter(lambda text: "²" not in text))
def test_any_other_pattern_splits_as_the_stock_backend_does_and_drops_nothing(pattern, text):
    assert_same_pieces(pattern, [text])


@pytest.mark.filterwarnings("ignore:.*runs on `regex`")
@pytest.mark.parametrize("pattern", [r"\p{L}+|.", r"\p{L}+|(?<!ab)."])
def test_other_patterns_ignore_letters_newer_than_the_pinned_data(pattern):
    assert_same_pieces(pattern, ["".join(EVERY_CHARACTER[0x32000:0x33000:7]), "a\u088fb", "a\ua7ceb"])


def test_a_spelled_out_pattern_gets_its_scanner():
    assert [pattern_name(source) for source in PATTERNS.values()] == list(PATTERNS)
    assert pattern_name(r"\w+") is None


@pytest.mark.parametrize("pattern", ["o200k", r"\p{L}{1,3}(?=\p{L}{2}\P{L})|\P{L}+", r"\d+"])
def test_a_byte_that_is_not_utf8_is_one_character_of_no_category_in_either_direction(pattern):
    plan, random = splitters(pattern)[0], np.random.default_rng(0)
    fragments = [b"a", b" ", b"1", b"\xff", b"\xe3\x81", b"\xed\xa0\x80", "あé🙂".encode(), b"a" * 9]
    texts = [b"".join(fragments[index] for index in random.integers(8, size=size)) for size in range(90)]
    stand_ins = dict.fromkeys(range(0xDC80, 0xDD00), 0xFFFF)

    def shown(data):
        return data.decode(errors="surrogateescape").translate(stand_ins)

    ours = [
        shown(text[start:end].tobytes())
        for text, starts, ends in split_texts(plan, texts)
        for start, end in zip(starts, ends, strict=True)
    ]
    assert ours == [
        piece for text in texts for piece, _ in splitters(pattern)[1].pre_tokenize_str(shown(text))
    ]
