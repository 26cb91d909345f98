"""Byte-level BPE training, with the `tokenizers` library as the oracle."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_tokenizers_ext import PipelineTokenizer, TrainingConfig
from hf_tokenizers_ext.formats.gguf.splits import approximations_of, choose_split
from hf_tokenizers_ext.training import count_pieces, cut_bpe, train_from_counts
from tests.training.samples import (
    AWKWARD,
    ENGLISH,
    OTHER_ENGLISH,
    merges_of,
    saved_files,
    stock_bpe,
    token_count,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")


@pytest.mark.parametrize(
    ("name", "size", "vocab_size"),
    [
        ("wikitext-2-raw/train.txt", None, 32_000),
        ("corpora/enwiki.txt", 10**6, 8000),
        ("corpora/aozora.txt", 10**5, 4000),
    ],
)
def test_both_backends_equal_the_tokenizers_library_on_real_text(data, name, size, vocab_size):
    with open(data / name, encoding="utf-8") as file:
        texts = file.readlines(size)
    expected = stock_bpe(texts, vocab_size)
    for backend in ("native", "tokenizers"):
        tokenizer = trained(texts, vocab_size=vocab_size, backend=backend, pattern="gpt2")
        assert (tokenizer.model.vocab, merges_of(tokenizer)) == expected


@settings(max_examples=40)
@given(st.lists(st.text("ab é\n", min_size=1, max_size=30), min_size=1), st.integers(0, 3), st.integers(2, 9))
def test_native_settles_ties_and_limits_like_the_tokenizers_library(texts, min_frequency, longest):
    config = TrainingConfig(
        vocab_size=300,
        min_frequency=min_frequency,
        max_token_length=longest,
        pattern="gpt2",
        show_progress=False,
    )
    tokenizer = train_from_counts(config, count_pieces(config, texts))
    expected = stock_bpe(texts, 300, min_frequency=min_frequency, max_token_length=longest + 1)
    assert (tokenizer.model.vocab, merges_of(tokenizer)) == expected


def test_the_default_pattern_keeps_marks_with_their_letters(data):
    lines = (data / "ntrex" / "hin.txt").read_text(encoding="utf-8").splitlines()
    default, o200k, gpt2 = (
        token_count(trained(lines[:500], vocab_size=2000, **chosen), lines[500:700])
        for chosen in ({}, {"pattern": "o200k"}, {"pattern": "gpt2"})
    )
    assert default < 1.03 * o200k and default < 0.7 * gpt2


def test_the_default_pattern_has_bit_masks_and_llama_cpp_runs_it_exactly():
    pipeline = trained().pipeline
    assert pipeline.pre_tokenizers[0].splitter().family == "cl100k"
    split, differences = choose_split(pipeline, ignore_merges=False)
    assert (split.name, differences, approximations_of(split)) == ("qwen35", [], [])


def test_dropout_follows_the_seed():
    first, again, other = (trained(dropout=0.3, seed=seed)(OTHER_ENGLISH)["input_ids"] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "affixes",
    [
        {"continuing_subword_prefix": "##"},
        {"end_of_word_suffix": "</w>"},
        {"continuing_subword_prefix": "▁", "end_of_word_suffix": "$$"},
    ],
    ids=str,
)
def test_bpe_with_affixes_is_lossless_on_our_kernels_and_on_the_stock_backend(affixes, tmp_path):
    quoting = ["### a##b ## </w> x</w> $$ a$$$ ▁"]
    tokenizer = trained(
        ENGLISH + quoting * 99, vocab_size=1300, pattern=r" ?\S+", add_eos_token=True, **affixes
    )
    assert type(tokenizer) is PipelineTokenizer
    assert {"README.md", "training_config.yaml"} < saved_files(tokenizer, tmp_path).keys()
    loaded = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert len(loaded) == 1300
    assert all(affix in "".join(loaded.tokenize("zqx")) for affix in affixes.values())
    for text in AWKWARD + quoting:
        ids = tokenizer.encode(text)
        assert ids == loaded.encode(text)
        assert tokenizer.decode(ids) == loaded.decode(ids) == text + "</s>"


def test_a_special_token_that_spells_a_learned_one_is_refused():
    with pytest.raises(ValueError, match="'Ġthe' is also the spelling"):
        trained(special_tokens=["Ġthe"])
    with pytest.raises(ValueError, match="'Ġthe' is also the spelling"):
        trained(special_tokens=["Ġthe"], continuing_subword_prefix="##")


@pytest.mark.parametrize("size", [260, 261, 450, 600])
def test_cutting_equals_training_that_size(size, tmp_path):
    config = TrainingConfig(vocab_size=600, add_bos_token=True, show_progress=False)
    counts = count_pieces(config, ENGLISH)
    cut = cut_bpe(train_from_counts(config, counts), size)
    direct = train_from_counts(config.replace(vocab_size=size), counts)
    assert saved_files(cut, tmp_path / "cut") == saved_files(direct, tmp_path / "direct")


@settings(max_examples=30)
@given(
    texts=st.lists(st.text("ab #$é", min_size=1, max_size=30), min_size=1),
    prefix=st.sampled_from([None, "##"]),
    suffix=st.sampled_from([None, "$$"]),
    min_frequency=st.integers(0, 3),
)
def test_both_backends_learn_the_same_merges_with_affixes(texts, prefix, suffix, min_frequency):
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    config = TrainingConfig(
        vocab_size=1060, min_frequency=min_frequency, pattern=r" ?\S+", show_progress=False, **affixes
    )
    counts = count_pieces(config, ["a", *texts])
    ours = train_from_counts(config.replace(backend="native"), counts)
    theirs = train_from_counts(config.replace(backend="tokenizers"), counts)
    assert (ours.get_vocab(), merges_of(ours)) == (theirs.get_vocab(), merges_of(theirs))
