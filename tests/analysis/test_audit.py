from itertools import chain, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext.analysis import evaluate
from tests.analysis import small_tokenizers as small

NEVER_IN_UTF8 = [0xC0, 0xC1, *range(0xF5, 0x100)]


def audit(tokenizer, text="x"):
    return evaluate({"it": tokenizer}, [text])[0]


@pytest.mark.parametrize("make", [small.our_bpe, small.stock_bpe])
def test_bpe_loses_tokens_to_utf8_merge_order_and_the_pattern(make):
    evaluation = audit(make(), "abc x")
    assert evaluation.unreachable_ids == [*NEVER_IN_UTF8, 260, 261]
    assert set(range(264)) - set(evaluation.unseen_ids) == {*evaluation.unreachable_ids, 257, *b" x"}
    assert small.END_ID not in evaluation.unseen_ids


def test_a_whole_piece_lookup_reaches_what_merges_do_not():
    assert audit(small.our_bpe(ignore_merges=True)).unreachable_ids == [*NEVER_IN_UTF8, 261]


@pytest.mark.parametrize("make", [small.our_wordpiece, small.stock_wordpiece])
def test_wordpiece_loses_tokens_to_punctuation_and_case(make):
    evaluation = audit(make(), "ab")
    assert [small.WORD_PIECES[id] for id in evaluation.unreachable_ids] == ["##.", "[unused0]", "A"]
    assert [small.WORD_PIECES[id] for id in evaluation.unseen_ids] == ["a", "b", "##b", "##c", "."]


@pytest.mark.parametrize("make", [small.our_unigram, small.stock_unigram])
def test_unigram_loses_outscored_pieces_and_bytes_that_have_a_piece(make):
    tokenizer = make()
    lost = [f"<0x{byte:02X}>" for byte in [*b" ab", *NEVER_IN_UTF8]]
    assert tokenizer.convert_ids_to_tokens(audit(tokenizer).unreachable_ids) == [*lost, "ba"]


def test_a_partial_character_with_one_completion_left_is_found():
    merges = [(b"\xe3", b"\x81"), *((b"\xe3\x81", bytes([last])) for last in range(0x80, 0xBF))]
    assert 256 not in audit(small.our_bpe(merges)).unreachable_ids
    assert 256 in audit(small.our_bpe([*merges, (b"\xe3\x81", b"\xbf")])).unreachable_ids


def test_a_token_that_needs_a_neighbor_is_found():
    # Alone, the pattern cuts this after the line end; after a symbol it is one piece.
    assert audit(small.our_bpe([(b"\n", b"/")], pattern="o200k")).unreachable_ids == NEVER_IN_UTF8


def test_dropout_does_not_hide_tokens():
    assert audit(small.our_bpe(dropout=0.9)).unreachable_ids == [*NEVER_IN_UTF8, 260, 261]


@st.composite
def merge_lists(draw):
    tokens, merges = [b"a", b"b", b" ", b"."], []
    for _ in range(draw(st.integers(1, 10))):
        left, right = draw(st.sampled_from(tokens)), draw(st.sampled_from(tokens))
        if len(left + right) <= 4 and left + right not in tokens:
            tokens.append(left + right)
            merges.append((left, right))
    return merges


@settings(max_examples=25)
@given(merge_lists())
def test_probing_agrees_with_trying_every_short_text(merges):
    tokenizer = small.our_bpe(merges)
    texts = ["".join(chars) for length in range(1, 6) for chars in product("ab .", repeat=length)]
    produced = set(chain.from_iterable(tokenizer(texts)["input_ids"]))
    expected = [id for id in range(256, 256 + len(merges)) if id not in produced]
    assert audit(tokenizer).unreachable_ids == NEVER_IN_UTF8 + expected
