"""Counting tokens, splitting a text to a budget, and truncation that stops early."""

import lzma
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from random import Random

import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import processors
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import load, speed_up
from hf_tokenizers_ext.runtime.api import shortening
from hf_tokenizers_ext.runtime.api.splitting import split_spans
from tests.runtime.tiny_tokenizers import KINDS, LINES, bpe_backend, tiny, wordpiece_backend

PARTS = [
    *" ".join(LINES[:5]).split(" "),
    *" " * 40,
    *"\n.。、🙂\t",
    "\n\n",
    "\r\n",
    "e\u0301",
    "<mask>",
    "a" * 150,
]
FAMILIES = ["clip", "deepseek-v3", "mistral-v0.3"]


def random_text(seed, length):
    chance = Random(seed)
    return "".join(chance.choices(PARTS, [chance.random() ** 2 for _ in PARTS], k=length))


@cache
def stock_of(kind):
    backend = bpe_backend() if kind == "bpe" else wordpiece_backend()
    if kind == "bpe":
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>" if kind == "bpe" else "[PAD]")


@cache
def tokenizer_of(kind):
    return tiny(kind) if kind in KINDS else speed_up(stock_of(kind.removeprefix("sped-up ")))


ALL_KINDS = [*KINDS, "sped-up bpe", "sped-up wordpiece"]

# Counting


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("special", [False, True])
def test_counts_are_the_lengths_of_the_ids(kind, special):
    tokenizer, texts = tokenizer_of(kind), ["", *LINES, random_text(1, 5000), "Hi <mask> [MASK]"]
    lengths = list(map(len, tokenizer(texts, add_special_tokens=special).input_ids))
    for form in texts, iter(texts), pa.array(texts):
        assert tokenizer.count_tokens(form, special).tolist() == lengths
    singles = [tokenizer.count_tokens(text, special) for text in texts]
    assert singles == lengths
    assert set(map(type, singles)) == {int}
    assert tokenizer.count_tokens([]).tolist() == []


@pytest.mark.kernels_only
def test_a_text_that_threads_share_has_one_count():
    tokenizer, texts = tokenizer_of("bpe"), ["a", " ".join(LINES) * 4000, ""]
    ends = tokenizer.encode_flat(texts)[1]
    assert tokenizer.count_tokens(texts).tolist() == (ends[1:] - ends[:-1]).tolist()


def test_counting_obeys_split_special_tokens():
    tokenizer = tiny("bpe", split_special_tokens=True)
    assert tokenizer.count_tokens("<s>") == len(tokenizer.encode_ordinary("<s>")) > 1


# Splitting


def check_split(tokenizer, text, max_tokens, overlap=0):
    parts, spans = tokenizer.split_text(text, max_tokens, overlap, return_offsets=True)
    assert parts == [text[start:end] for start, end in spans]
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert max(map(len, tokenizer(parts).input_ids)) <= max_tokens
    for (start, end), (next_start, next_end) in pairwise(spans):
        assert start < next_start <= end < next_end
        assert tokenizer.count_tokens(text[next_start:end]) <= overlap
    assert overlap or "".join(parts) == text
    return parts


@settings(max_examples=100)
@given(
    kind=st.sampled_from(ALL_KINDS),
    seed=st.integers(0, 1 << 30),
    length=st.integers(1, 400),
    max_tokens=st.integers(7, 90),
    shared=st.sampled_from([0, 0, 0.2, 1]),
)
def test_parts_fit_and_lose_nothing(kind, seed, length, max_tokens, shared):
    tokenizer, text = tokenizer_of(kind), random_text(seed, length) + "."
    parts = check_split(tokenizer, text, max_tokens, int(shared * (max_tokens - 3)))
    if "wordpiece" not in kind:  # A word of over 100 characters is one token there, and its blocks are many.
        assert (len(parts) == 1) == (len(tokenizer.encode(text)) <= max_tokens)


@pytest.mark.parametrize("family", FAMILIES)
def test_published_families_on_real_text(data, tmp_path, family):
    file = tmp_path / "tokenizer.json"
    file.write_bytes(lzma.decompress((data / f"families/{family}.json.xz").read_bytes()))
    tokenizer = load(file)
    for corpus in "enwiki", "aozora":
        with (data / f"corpora/{corpus}.txt").open(encoding="utf-8") as lines:
            text = lines.read(60_000)
        assert len(check_split(tokenizer, text, 128)) < 2 * tokenizer.count_tokens(text) / 128
        check_split(tokenizer, text, 128, 32)
        ids = tokenizer.encode(text, add_special_tokens=False)
        for tokenizer.truncation_side, kept in ("right", ids[:128]), ("left", ids[-128:]):
            assert tokenizer.encode(text, add_special_tokens=False, truncation=True, max_length=128) == kept


@pytest.mark.parametrize(
    "unit",
    [
        "The dog does not mind.\nThis is a test. She said that.\n\n",
        "The dog does not mind.\r\nThis is a test.\r\n\r\n",
        "The dog does not mind. This is a test.\n",
        ' She said that the\nquick fox is "lazy."',
        "「日本語の文章も、少しあります。」",
        "left and right\n",
        "    the dog. Left and right,\n",
        " vocabularies",
        "👨‍👩‍👧",
        "🇯🇵",
        "か\u3099",
    ],
)
@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_parts_end_at_the_best_kind_of_place(kind, unit):
    tokenizer = tokenizer_of(kind)
    parts = check_split(tokenizer, unit * 30, int(2.7 * tokenizer.count_tokens(unit)) + 2)
    assert all(regex.fullmatch(f"({regex.escape(unit)})+", part) for part in parts)
    assert len(parts) <= 17


def test_a_heading_stays_with_a_paragraph_that_has_to_be_cut():
    parts = tokenizer_of("bpe").split_text("Dogs\n\n" + "The dog does not mind. " * 40, 60)
    assert parts[0].startswith("Dogs\n\nThe dog")


def test_an_overlap_is_nearly_as_long_as_asked_and_starts_at_a_word():
    tokenizer, text = tokenizer_of("bpe"), "the quick dog and the lazy fox " * 50
    _, spans = tokenizer.split_text(text, 60, 20, return_offsets=True)
    shared = [text[start:end] for (_, end), (start, _) in pairwise(spans)]
    assert {each[0] for each in shared} == {" "}
    assert tokenizer.count_tokens(shared).min() >= 14


@pytest.mark.parametrize(
    "unit", ["a", " ", "\n", "ab ", "\u0301", "。", "a\n\n" + "b." * 40, " " * 900 + "a,"]
)
@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_splitting_reads_each_character_a_few_times(kind, unit):
    tokenizer, text, read = tokenizer_of(kind), unit * (30_000 // len(unit)), []

    def count(texts, add_special_tokens=False):
        read.extend(map(len, texts))
        return tokenizer.count_tokens(texts, add_special_tokens)

    split_spans(text, count, 20, 0)
    assert sum(read) < 10 * len(text)


def test_a_grapheme_is_cut_only_if_it_cannot_fit():
    assert check_split(tokenizer_of("bpe"), "👨‍👩", 5) == ["👨", "\u200d", "👩"]
    assert tokenizer_of("bpe").split_text("", 5) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a 🙂", 4), "max_tokens=4, less 1 special tokens, cannot hold the character '🙂' at position 2"),
        (("a", 1), "leaves no room"),
        (("a", 9, 8), "overlap=8 must be from 0 to 7"),
        (("a", 9, -1), "overlap=-1"),
        (("a", 9.5), "must be integers"),
        ((["a"], 9), "takes one str"),
        (("a " * 90 + "\ud800", 9), "at position 180"),
    ],
)
def test_splitting_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        tokenizer_of("bpe").split_text(*arguments)


def test_random_ids_cannot_be_held_to_a_budget():
    tokenizer = tokenizer_of("bpe")
    with pytest.raises(ValueError, match="random"):
        tokenizer.with_model(replace(tokenizer.model, dropout=0.5)).split_text("a", 9)


# Truncation


@pytest.fixture
def pieces(monkeypatch):
    """This lists the pieces that took the place of long texts."""
    found, piece = [], shortening._piece
    monkeypatch.setattr(shortening, "_piece", lambda *given: found.append(piece(*given)) or found[-1])
    return found


def fields_of(result):
    rows = range(len(result.input_ids) if isinstance(result.input_ids[0], list) else 1)
    return dict(result), [(result.word_ids(row), result.token_to_chars(row, 2)) for row in rows]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
@pytest.mark.parametrize("convert", [load, speed_up])
def test_truncation_stops_early_with_the_stock_result(monkeypatch, pieces, convert, kind, side):
    stock, long, longer, short = (
        stock_of(kind),
        random_text(2, 700).replace("a" * 150, "a") * 6,
        random_text(3, 700).replace("a" * 150, "a") * 7,
        random_text(4, 60),
    )
    monkeypatch.setattr(stock, "truncation_side", side)
    ours = convert(stock)
    calls = [(long,), ([short, long, ""],), (long, short), ([short, "a"], [long, long]), (longer, long)]
    for texts, max_length, offsets in product(calls, [32, 33], [False, True]):
        options = {"max_length": max_length, "return_offsets_mapping": offsets, "padding": True}
        options |= {"truncation": True, "return_token_type_ids": True}
        result = fields_of(ours(*texts, **options))
        if len(texts) == 1:
            assert result == fields_of(stock(*texts, **options))
        # Releases of the stock backend differ on which text of a long pair gets the odd token.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shortening, "_piece", lambda engine, plain, text, *_: (0, text, []))
            assert result == fields_of(ours(*texts, **options))
    assert len(pieces) >= 20
    assert all(ids for _, _, ids in pieces)


@pytest.mark.parametrize("kind", ["bpe", "sped-up bpe"])
def test_what_truncation_drops_is_not_checked(kind):
    tokenizer, text = tokenizer_of(kind), "the dog " * 3000
    options = {"truncation": True, "max_length": 16}
    assert tokenizer(text + "\ud800", **options) == tokenizer(text, **options)
    assert tokenizer("a", text + "\ud800", **options) == tokenizer("a", text, **options)
    with pytest.raises((ValueError, TypeError), match=r"second text of row 0 .* position 0|must be"):
        tokenizer("a", "\ud800" + text, **options)
    with pytest.raises((ValueError, TypeError), match=r"row 1 .* position 1|must be"):
        tokenizer(["a", "a\ud800" + text], **options)


def test_none_raise_still_reads_the_whole_text():
    with pytest.raises(ValueError, match="holds the special token"):
        tokenizer_of("bpe")("a " * 9000 + "<s>", truncation=True, max_length=8, allowed_special="none_raise")


def test_overflow_keeps_the_whole_text():
    tokenizer, text = tokenizer_of("bpe"), "the dog " * 3000
    options = {"truncation": True, "max_length": 100, "add_special_tokens": False}
    rows = tokenizer(text, return_overflowing_tokens=True, **options).input_ids
    assert sum(map(len, rows)) == tokenizer.count_tokens(text)
