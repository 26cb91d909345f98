"""Cutting a long text never changes its ids, offsets or words. Here a cut is wanted every 48 characters."""

from contextlib import suppress
from functools import cache
from random import Random

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken

from hf_tokenizers_ext.runtime.engine import long_texts
from hf_tokenizers_ext.runtime.engine.engine import Engine
from hf_tokenizers_ext.runtime.engine.folding import ends_as_bytes
from hf_tokenizers_ext.runtime.engine.pipeline import Pipeline
from hf_tokenizers_ext.runtime.engine.stand_in import NeedsKernels
from hf_tokenizers_ext.runtime.models.character_bpe import CharacterBpe
from hf_tokenizers_ext.runtime.models.model import BYTE_TOKENS
from hf_tokenizers_ext.runtime.models.unigram import Unigram
from hf_tokenizers_ext.runtime.steps.added_tokens import Added
from hf_tokenizers_ext.runtime.steps.normalizers import NORMALIZERS
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS
from hf_tokenizers_ext.runtime.text.batch import measure
from tests.kernels import components
from tests.kernels.components import NORMALIZER_COMPONENTS, one_of
from tests.kernels.splitting import in_sequence, split_on
from tests.kernels.vocabularies import sample_bpe, sample_unigram

pytestmark = [pytest.mark.kernels_only, pytest.mark.filterwarnings("ignore:.*runs on `regex`")]

PARTS = [
    *(*"abc▁ Ġé1.\n。、猫は\t\x01\u0301É", "<s>", "ab c", " \n", "ab ", "bc ", "\nab", "c\n", "猫、", "1,"),
    *("a" * 19, " " * 17, "\t" * 17, "\n" * 18),
]
MARKS = {"type": "Metaspace", "replacement": "▁"}
MARKED_WORDS = in_sequence({"type": "WhitespaceSplit"}, MARKS)
PHRASES = split_on(r"[^\n]+\n*")
USUAL_SPLITS = [None, PHRASES, MARKS, MARKED_WORDS, MARKS | {"prepend_scheme": "first", "split": False}]


def replacing(pattern, content):
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


looking_around = st.builds(
    replacing, one_of(r"\s+$", r"^\s+", r"\w\z", r"\A.", "aa", r"\bab", " "), one_of("", " ", "▁", "_", "\n")
)
normalizers = st.none() | components.chains(
    st.one_of(looking_around, st.one_of(*NORMALIZER_COMPONENTS.values())), "normalizers", max_size=2
)
added_tokens = st.lists(
    components.tokens_of("<s>", "ab c", "ab", "b", "\n", " a", "c\n"), max_size=2, unique_by=str
)


@cache
def model_of(kind):
    """BPE and PLaMo's model allow cuts inside a pre-token too."""
    merges = [("▁", "a"), ("▁", "▁"), ("a", "b"), ("c", "▁"), ("b", "\n"), ("猫", "は"), ("猫は", "。")]
    tokens = [*BYTE_TOKENS, *"▁abc\n猫は。", *map("".join, merges)]
    if kind == "bpe":
        return CharacterBpe({token: id_ for id_, token in enumerate(tokens)}, merges, byte_fallback=True)
    if kind == "unigram":
        return Unigram([*tokens, "<unk>"], [-1.0] * (len(tokens) + 1), len(tokens))
    return (sample_bpe() if kind == "bytes" else sample_unigram()).pipeline.model


def engine_of(pipeline, tokens):
    return Engine(pipeline, {9000 + at: Added(**token.__getstate__()) for at, token in enumerate(tokens)})


def count_ends_that_keep_their_tokens(pipeline, tokens, text):
    """Truncation keeps the start or the end of a text. Each engine's rule is held to the kernels' tokens."""
    engine, plain, context = engine_of(pipeline, tokens), frozenset(), long_texts.CONTEXT
    tests = [engine.shields]
    with suppress(NeedsKernels):
        tests.append(engine._stand_in.cut_rule(plain).shields)
    places = {
        start + at
        for test in tests
        for start in range(0, len(text), 300)
        if (at := long_texts.safe_place(text[start : start + 300], test, 6))
    }

    def tokens_of(start, stop):
        ids, _, spans, words = engine.encode_aligned([text[start:stop]])
        return list(zip(ids.tolist(), (spans + start).tolist(), words.tolist(), strict=True))

    whole = tokens_of(0, None)
    sure = 1 if any(step.shifts_offsets for step in pipeline.normalizers) else 2  # An end has ids and spans.
    for at in places:
        head = tokens_of(0, at)
        assert head[:-1] == whole[: len(head)][:-1]  # Truncation never shows the last.
        tail = tokens_of(at - context, None)[len(tokens_of(at - context, at)) :]
        assert [token[:sure] for token in tail] == [token[:sure] for token in whole[len(head) :]]
    return len(places)


def count_parts_that_change_nothing(pipeline, tokens, text):
    engine, parts = engine_of(pipeline, tokens), []
    for plain in {frozenset(), engine.special_ids}:
        whole = [column.tolist() for column in engine.encode_aligned([text], plain=plain)]
        with pytest.MonkeyPatch.context() as patch:
            for name in "LONG_TEXT", "_PART_LENGTH", "_SEARCHED":
                patch.setattr(long_texts, name, 48)
            patch.setattr(long_texts, "measure", lambda cut: parts.append(len(cut)) or measure(cut))
            for form in text, text.encode():
                assert engine.encode_flat([form], plain=plain)[0].tolist() == whole[0]
            assert [column.tolist() for column in engine.encode_aligned([text], plain=plain)] == whole
    return parts[0]


@settings(max_examples=300)
@given(
    normalizer=normalizers,
    split=st.booleans().flatmap(lambda usual: one_of(*USUAL_SPLITS) if usual else components.pre_tokenizers),
    kind=one_of("bpe", "bpe", "unigram", "plamo"),
    tokens=added_tokens,
    seed=st.integers(0, 1 << 30),
    stock_offsets=one_of(False, False, True),
)
def test_cuts_change_nothing_in_a_random_pipeline(normalizer, split, kind, tokens, seed, stock_offsets):
    steps, chance = PRE_TOKENIZERS.read(split), Random(seed)
    assume(ends_as_bytes(steps) or not any(step.spells_bytes for step in steps))
    pipeline = Pipeline(
        NORMALIZERS.read(normalizer), steps, model_of("bytes" if ends_as_bytes(steps) else kind)
    )
    text = "".join(chance.choices(PARTS, [chance.random() ** 2 for _ in PARTS], k=700)) + "ab " * 30
    pipeline = pipeline.with_stock_offsets() if stock_offsets else pipeline
    count_parts_that_change_nothing(pipeline, tokens, text)
    count_ends_that_keep_their_tokens(pipeline, tokens, text)


@pytest.mark.parametrize(
    ("normalizer", "split", "token", "line"),
    [
        (None, MARKED_WORDS, None, "猫は猫、猫は猫。 ccc "),
        (None, PHRASES, AddedToken("ab", lstrip=True), "ab c a\nc ab a\n"),
        (replacing("c", " "), PHRASES, AddedToken("ab", rstrip=True), "a ab\nca\naaaa\n"),
        (None, PHRASES, AddedToken("c\n", single_word=True), "a c\nab\nbbb\n"),
        (replacing(r"\s+$", " "), MARKS, None, "c c\n" + "\t" * 20 + "aa"),
    ],
    ids=["marks behind words", "lstrip", "rstrip", "single_word", "a pattern that looks ahead"],
)
def test_a_text_is_still_cut_near_what_looks_around(normalizer, split, token, line):
    pipeline = Pipeline(NORMALIZERS.read(normalizer), PRE_TOKENIZERS.read(split), model_of("bpe"))
    assert count_parts_that_change_nothing(pipeline, [token] if token else [], line * 200) > 10


@pytest.mark.parametrize("line", ["ab c a ", "猫は猫、猫は。"])
@pytest.mark.parametrize(
    ("normalizers", "split"),
    [
        (
            [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
            None,
        ),
        ([], MARKS | {"prepend_scheme": "first", "split": False}),
        ([{"type": "NFKC"}], MARKS),
    ],
    ids=["Llama 2", "Mistral", "XLM-R"],
)
def test_a_prefix_does_not_keep_truncation_from_stopping(normalizers, split, line):
    steps = NORMALIZERS.read({"type": "Sequence", "normalizers": normalizers}), PRE_TOKENIZERS.read(split)
    assert count_ends_that_keep_their_tokens(Pipeline(*steps, model_of("bpe")), [], line * 200) >= 4
