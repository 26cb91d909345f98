from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import pre_tokenizers

from hf_tokenizers_ext.runtime.engine.engine import split_texts
from hf_tokenizers_ext.runtime.engine.pipeline import Preparation, SplitPlan
from hf_tokenizers_ext.runtime.steps.patterns.characters import LETTER, character_classes
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS, pattern_name
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import BertPreTokenizer, Split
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
SPLITTERS = [*PATTERNS, "bert"]


@cache
def splitters(name):
    if name == "bert":
        return SplitPlan(Preparation((), (BertPreTokenizer(),)), {}), pre_tokenizers.BertPreTokenizer()
    return SplitPlan(Preparation((), (Split(name),)), {}), stock_splitter(name)


def assert_same_pieces(name, texts):
    plan, stock = splitters(name)
    ours = []
    for text, starts, ends in split_texts(plan, texts):
        data = text.tobytes()
        ours += [data[start:end].decode() for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    assert ours == [piece for text in texts for piece, _ in stock.pre_tokenize_str(text)]


@pytest.mark.parametrize("name", SPLITTERS)
@settings(max_examples=150)
@given(text=tricky_texts)
def test_scanner_equals_its_pattern_at_every_position_in_a_block(name, text):
    # A window starts with a piece, so one long first piece is what moves the text through it.
    assert_same_pieces(name, [text, *("x" * shift + text for shift in range(1, 65))])


@pytest.mark.parametrize("name", SPLITTERS)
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


def test_letters_are_those_of_the_stock_backend_whatever_is_installed():
    assert np.count_nonzero(character_classes() & LETTER) == 141_028


@pytest.mark.parametrize("pattern", [r"(\w)(\w)?", r"\p{L}+", r"\d*", r"^.|.$", r"\p{Lu}\p{Ll}*|\p{So}|\s"])
@given(text=tricky_texts.filter(lambda text: "²" not in text))
def test_any_other_pattern_splits_as_the_stock_backend_does_and_drops_nothing(pattern, text):
    assert_same_pieces(pattern, [text])


def test_other_patterns_ignore_letters_newer_than_the_pinned_data():
    assert_same_pieces(r"\p{L}+|.", ["".join(EVERY_CHARACTER[0x32000:0x33000:7]), "a\u088fb", "a\ua7ceb"])


def test_a_spelled_out_pattern_gets_its_scanner():
    assert [pattern_name(source) for source in PATTERNS.values()] == list(PATTERNS)
    assert pattern_name(r"\w+") is None
