import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import ByT5Tokenizer

from hf_tokenizers_ext.analysis import inspect
from hf_tokenizers_ext.analysis.tables import quoted
from tests.analysis import small_tokenizers as small


@pytest.fixture(scope="module")
def ours():
    return {"bpe": small.our_bpe(), "unigram": small.our_unigram(), "wordpiece": small.our_wordpiece()}


@pytest.mark.parametrize("make", [small.our_bpe, small.stock_bpe])
def test_ids_bytes_and_offsets(make):
    view = inspect(make(), "abcあ ab")
    assert view.tables()[0].rows == [
        ["257", "abc", '"abc"', "61 62 63", "0:3"],
        ["263", "ãģ", r'"\xe3\x81"', "e3 81", "3:4"],
        ["130", "Ĥ", r'"\x82"', "82", "3:4"],
        ["258", "Ġab", '" ab"', "20 61 62", "4:7"],
    ]
    assert [(run.text, run.ids) for run in view.runs] == [("abc", [257]), ("あ", [263, 130]), (" ab", [258])]


def test_dropped_and_unknown_text_stays_in_sight(ours):
    view = inspect(ours["wordpiece"], "AB zz ")
    assert view.runs == [("AB", [5], False), (" ", [], False), ("zz", [0], True), (" ", [], False)]
    assert view.tables()[0].title == '2 tokens for 6 bytes; decodes to "ab [UNK]"'


@given(text=st.text("abc é.あ🙂\n\x00"))
def test_runs_hold_the_whole_text_and_every_token(ours, text):
    for tokenizer in ours.values():
        runs = inspect(tokenizer, text).runs
        assert "".join(run.text for run in runs) == text
        assert [id for run in runs for id in run.ids] == tokenizer.encode(text, add_special_tokens=False)


def test_a_tokenizer_without_offsets_shows_its_tokens():
    assert [run.text for run in inspect(ByT5Tokenizer(), "hi").runs] == ["h", "i"]


def test_bpe_trace(ours):
    assert inspect(ours["bpe"], "abc abd<end>", trace=True).trace.rows == [
        ['"abc"', "", "bytes", '"a" "b" "c"'],
        ["", "0", '"a" + "b"', '"ab" "c"'],
        ["", "1", '"ab" + "c"', '"abc"'],
        ['" abd"', "", "bytes", '" " "a" "b" "d"'],
        ["", "0", '"a" + "b"', '" " "ab" "d"'],
        ["", "2", '" " + "ab"', '" ab" "d"'],
        ['"<end>"', "", "added token", '"<end>"'],
    ]


@pytest.mark.parametrize(
    "settings", [{}, {"ignore_merges": True}, {"dropout": 0.5}, {"add_prefix_space": True}]
)
def test_a_bpe_trace_ends_in_the_tokens(settings):
    tokenizer = small.our_bpe(**settings)

    @given(st.text("abcd éあ."))
    def check(text):
        view = inspect(tokenizer, text, trace=True)
        results = []
        for piece, _, _, result in view.trace.rows:
            results = [*results, result] if piece else [*results[:-1], result]
        assert " ".join(results) == " ".join(quoted(token.content) for token in view.tokens)

    check()


def test_a_trace_of_a_long_piece_shows_each_merge_among_its_neighbors(ours):
    rows = inspect(ours["bpe"], "ab" * 1000, trace=True).trace.rows
    assert rows[500][3] == " ".join(["…", *['"ab"'] * 9, *['"a"', '"b"'] * 4, "…"])
    assert rows[-1][3] == " ".join(['"ab"'] * 1000)


def test_unigram_trace(ours):
    trace = inspect(ours["unigram"], "abz ba", trace=True).trace
    assert trace.rows == [
        ['"ab"', "-3.0000", '"a" -2.0000'],
        ['"z"', "byte", ""],
        ['" "', "-1.0000", ""],
        ['"b"', "-2.0000", '"ba" -5.0000'],
        ['"a"', "-2.0000", ""],
    ]
    assert "-8.0000" in trace.title


def test_wordpiece_trace(ours):
    rows = inspect(ours["wordpiece"], "Abbc b", trace=True).trace.rows
    assert rows == [['"abbc"', "ab"], ['"bc"', "##b"], ['"c"', "##c"], ['"b"', "b"]]


def test_summary_of_a_lossless_tokenizer(ours):
    summary = inspect(ours["bpe"])
    assert summary.failures == {}
    assert (summary.facts["Vocabulary"], summary.facts["Split pattern"]) == ("265 tokens", "gpt2")
    assert summary.facts["Unreachable tokens"].startswith(r'15  "\xc0"')
    assert summary.special_tokens.rows == [["264", "<end>", "eos"]]


def test_summary_lists_the_settings_that_change_the_tokens(ours):
    assert inspect(ours["wordpiece"]).facts["Normalizer"].endswith("Chinese characters, lower-cases")
    facts = inspect(small.our_bpe(split_digits="individual", dropout=0.1)).facts
    assert (facts["Digits split"], facts["Dropout"]) == ("individual", "0.1")
    assert inspect(small.our_bpe(add_prefix_space=True)).facts["Prefix space"] == "added"
    assert "Dropout" not in inspect(ours["bpe"]).facts


def test_summary_names_what_is_lost(ours):
    assert inspect(small.our_bpe(normalizer="nfc")).failures == {"combining marks": "é हिन्दी น้ำ"}
    assert inspect(ours["wordpiece"]).facts["Added to each text"] == "[CLS] [SEP]"
    assert inspect(ours["unigram"]).facts["Unreachable tokens"].startswith('17  "<0x20>" "<0x61>"')


@pytest.mark.parametrize(
    ("text", "trace", "message"),
    [
        ("a" * 100_001, False, "at most 100,000"),
        ("a" * 2_001, True, "at most 2,000"),
        (None, True, "needs a text"),
        ("a\ud800", False, "position 1"),
    ],
    ids=range(4),
)
def test_refusals(text, trace, message):
    with pytest.raises(ValueError, match=message):
        inspect(small.stock_bpe(), text, trace=trace)
