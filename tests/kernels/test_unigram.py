import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken

from tests.kernels import twins
from tests.kernels.vocabularies import BYTE_ROWS, engine_for, sample_unigram, texts_of, unigram_from

CHARACTERS = "aab é漢🙂"
# Few distinct scores make ties; the last four lie at and around what bytes cost.
scores = st.sampled_from([0.0, -1.0, -1.0, -2.0, -3.0, 1.0, -0.00005, -999.9999, -1000.0, -2000.0, -1e6])
rows = st.tuples(texts_of(*CHARACTERS, max_size=4), scores, st.sampled_from(["NORMAL"] * 4 + ["CONTROL"]))


@settings(max_examples=300)
@given(
    rows=st.lists(rows, max_size=25),
    bytes_first=st.booleans(),
    texts=st.lists(texts_of(*CHARACTERS), max_size=4),
)
def test_the_search_equals_its_twin_on_vocabularies_full_of_ties(rows, bytes_first, texts):
    rows = BYTE_ROWS + rows if bytes_first else rows + BYTE_ROWS
    engine = engine_for(unigram_from(rows), {})
    assert engine.encode_lists(texts * 2) == [twins.unigram(text, rows) for text in texts] * 2
    controls = {i for i, row in enumerate(rows) if row[2] == "CONTROL"}
    assert engine.encode_lists(texts, plain=engine.special_ids) == [
        twins.unigram(t, rows, controls) for t in texts
    ]


def test_ties_go_to_the_longest_piece_from_the_left():
    engine = engine_for(unigram_from([("a", -1.0, "NORMAL"), ("aa", -2.0, "NORMAL"), *BYTE_ROWS]), {})
    assert engine.encode_one("aaa") == [1, 0]


def test_byte_rows_never_match_text():
    assert engine_for(unigram_from(BYTE_ROWS), {}).encode_one("<0x41>") == list(b"<0x41>")


def test_a_control_row_competes_but_a_new_token_is_cut_out():
    rows = [("<s>", -9.0, "CONTROL"), ("<s>x", -1.0, "NORMAL"), *BYTE_ROWS]
    engine = engine_for(unigram_from(rows), {0: AddedToken("<s>", special=True), 258: AddedToken("xy")})
    assert engine.encode_lists(["<s>", "<s>x", "<s>xy"]) == [[0], [1], [0, 258]]


@pytest.mark.kernels_only
@given(data=st.binary(max_size=60))
def test_any_bytes_round_trip(data):
    model = sample_unigram()
    tokens = model.token_bytes()
    assert b"".join(tokens[i] for i in engine_for(model, {}).encode_one(data)) == data


@pytest.mark.kernels_only
def test_samples_follow_the_scores():
    scores = {"a": -1.0, "b": -1.5, "c": -0.5, "ab": -2.0, "bc": -3.0, "abc": -4.0}
    model = unigram_from([(piece, score, "NORMAL") for piece, score in scores.items()] + BYTE_ROWS, alpha=0.7)
    runs = 20_000
    seen = Counter(
        tuple(model.pieces[i] for i in ids) for ids in engine_for(model, {}).encode_lists(["abc"] * runs)
    )
    ways = [("a", "b", "c"), ("ab", "c"), ("a", "bc"), ("abc",)]
    weights = [math.exp(0.7 * sum(map(scores.get, way))) for way in ways]
    assert [seen[way] / runs for way in ways] == pytest.approx([w / sum(weights) for w in weights], abs=0.015)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (BYTE_ROWS[1:], "<0x00>"),
        ([*BYTE_ROWS, ("x", 0.0, "BYTE")], "row 256"),
        ([*BYTE_ROWS, ("x", math.nan, "NORMAL")], "row 256.*nan"),
        ([*BYTE_ROWS, ("x", "1", "NORMAL")], "row 256"),
        ([*BYTE_ROWS, (5, 0.0, "NORMAL")], "row 256"),
    ],
)
def test_a_faulty_row_is_refused_by_name(rows, message):
    with pytest.raises(ValueError, match=message):
        unigram_from(rows)
