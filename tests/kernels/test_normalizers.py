import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import normalizers

from hf_tokenizers_ext.runtime.steps.normalizers import NFC, NFKC, BertNormalizer
from hf_tokenizers_ext.runtime.text.gathering import rewritten
from tests.kernels.vocabularies import (
    EVERY_CHARACTER,
    assert_same_as_stock,
    engine_for,
    sample_bpe,
    sample_wordpiece,
    stock_bpe,
    stock_wordpiece,
    texts_of,
)

MARKS = "\u0301\u0323\u0334\u0345\u0344\u3099\u0f73\U0001d165\U0001d16d\u302e\u034f\u093c\u0b3e\u0b57"
HANGUL = "\u1100\u1161\u11a8가각"
marked_texts = texts_of(
    *MARKS, *HANGUL, *"aAeéṩİΣǄﬁ㌔ﷺかがｶﾞ漢\uf900\u212b\u0b47 \t\x00\u200b\ufffd!", max_size=12
)
NORMALIZERS = {
    "nfc": (NFC(), normalizers.NFC()),
    "nfkc": (NFKC(), normalizers.NFKC()),
    "uncased": (BertNormalizer(True, True, True), normalizers.BertNormalizer()),
    "cased": (BertNormalizer(True, True, False), normalizers.BertNormalizer(lowercase=False)),
}


def normalized(step, text):
    return rewritten([*filter(None, [step.rewriter()])], [text])[0].decode()


@pytest.mark.parametrize("name", NORMALIZERS)
@pytest.mark.parametrize("separator", ["", "|"])
def test_every_code_point_normalizes_as_in_the_stock_backend(name, separator):
    if name == "uncased" and tokenizers.__version__.startswith("0.22."):
        pytest.skip("tokenizers 0.22 lower-cases by an older Unicode than 0.23, which we follow")
    ours, stock = NORMALIZERS[name]
    for at in range(0, len(EVERY_CHARACTER), 8192):
        text = separator.join(EVERY_CHARACTER[at : at + 8192])
        assert normalized(ours, text) == stock.normalize_str(text)


@pytest.mark.parametrize("form", ["nfc", "nfkc"])
def test_every_decomposed_character_composes_again(form):
    ours, stock = NORMALIZERS[form]
    text = normalizers.NFD().normalize_str("|".join(EVERY_CHARACTER[:0x20000]))
    assert normalized(ours, text).split("|") == stock.normalize_str(text).split("|")


@pytest.mark.parametrize("form", ["nfc", "nfkc"])
@settings(max_examples=300)
@given(text=marked_texts)
def test_offsets_through_unicode_normalization(form, text):
    model = sample_bpe(normalizer=form)
    assert_same_as_stock(engine_for(model, {}), stock_bpe(model), [text])


@settings(max_examples=400)
@given(text=marked_texts, steps=st.tuples(*[st.booleans()] * 4))
def test_each_step_of_berts_normalizer_is_its_own_setting(text, steps):
    ours = BertNormalizer(*steps[:2], strip_accents=steps[2], lowercase=steps[3])
    assert normalized(ours, text) == normalizers.BertNormalizer(*steps).normalize_str(text)
    names = "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"
    model = sample_wordpiece(**dict(zip(names, steps, strict=True)))
    assert_same_as_stock(engine_for(model, {}), stock_wordpiece(model), [text])


@pytest.mark.parametrize("text", ["ﷺ" * 5000, "a" + "\u0301\u0323" * 20_000], ids=["growing", "one cluster"])
def test_text_that_outgrows_its_buffers(text):
    model = sample_bpe(normalizer="nfkc")
    assert_same_as_stock(engine_for(model, {}), stock_bpe(model), ["before", text, "after"])


def test_long_runs_of_marks_do_not_make_the_scratch_memory_grow_with_each_call():
    model, text = sample_bpe(normalizer="nfc"), "a" + "\u0301\u0323" * 300
    engine, expected = engine_for(model, {}), stock_bpe(model).encode(text).ids
    assert [engine.encode_one(text) for _ in range(40)] == [expected] * 40
    (workspace,) = engine._kernels._plan(frozenset()).workspaces.idle
    assert workspace.chunk.capacity < 100 * len(text)
