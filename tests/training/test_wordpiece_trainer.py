"""WordPiece training, with the `tokenizers` library as the oracle."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import BertWordPieceTokenizer, Tokenizer, models, normalizers, pre_tokenizers, trainers

from hf_tokenizers_ext import TrainingConfig
from hf_tokenizers_ext.training import count_pieces, train_from_counts
from tests.training.samples import (
    ENGLISH,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")


def stock_vocab(texts, ours, **options):
    """What the library's own trainer learns from raw text.

    It numbers the marked characters in hash order, and ids break its ties, so it is given our order for them.
    """
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokens = ours.convert_ids_to_tokens(range(len(ours)))
    first = tokens[:5] + [token for token in tokens if len(token.removeprefix("##")) == 1]
    trainer = trainers.WordPieceTrainer(special_tokens=first, show_progress=False, **options)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.get_vocab()


@pytest.mark.parametrize(
    ("name", "size", "vocab_size"), [("wikitext-2-raw/train.txt", 10**6, 8000), ("ntrex/hin.txt", None, 3000)]
)
def test_both_backends_equal_the_tokenizers_library_on_real_text(data, name, size, vocab_size):
    with open(data / name, encoding="utf-8") as file:
        texts = file.readlines(size)
    config = TrainingConfig(algorithm="wordpiece", vocab_size=vocab_size, show_progress=False)
    counts = count_pieces(config, texts)
    ours = train_from_counts(config.replace(backend="native"), counts)
    theirs = train_from_counts(config.replace(backend="tokenizers"), counts)
    assert len(ours) == vocab_size
    assert (
        ours.get_vocab()
        == theirs.get_vocab()
        == stock_vocab(texts, ours, vocab_size=vocab_size, min_frequency=2)
    )


@settings(max_examples=60)
@given(
    texts=st.lists(st.text("aabé🙂字# ", max_size=40), min_size=1),
    chosen=st.fixed_dictionaries(
        {"vocab_size": st.integers(20, 60), "min_frequency": st.integers(0, 3)},
        optional={
            "max_token_length": st.integers(2, 5),
            "limit_alphabet": st.integers(2, 5),
            "initial_alphabet": st.just(["z"]),
            "continuing_subword_prefix": st.sampled_from(["▁", "@@"]),
        },
    ),
)
def test_native_settles_ties_and_limits_like_the_tokenizers_library(texts, chosen):
    config = TrainingConfig(algorithm="wordpiece", show_progress=False, **chosen)
    counts = count_pieces(config, ["a", *texts])
    ours = train_from_counts(config.replace(backend="native"), counts)
    theirs = train_from_counts(config.replace(backend="tokenizers"), counts)
    assert ours.get_vocab() == theirs.get_vocab()


def test_a_merge_that_spells_an_existing_token_takes_no_id():
    """The word "xa" merges into the spelling that an `a` has inside a word."""
    texts = ["xa xa xa ba ba"]
    tokenizer = trained(texts, algorithm="wordpiece", continuing_subword_prefix="x", vocab_size=10)
    assert tokenizer.convert_ids_to_tokens(range(5, len(tokenizer))) == ["a", "b", "x", "xa", "ba"]


def test_a_word_that_is_too_long_to_encode_teaches_nothing():
    assert len(trained(["é" * 101] * 2, algorithm="wordpiece")) == 5
    assert len(trained(["é" * 100] * 2, algorithm="wordpiece").tokenize("é" * 100)) == 1


def test_wordpiece_compresses_like_the_tokenizers_library():
    theirs = BertWordPieceTokenizer(lowercase=False)
    theirs.train_from_iterator(ENGLISH, vocab_size=600, show_progress=False)
    ours = trained(algorithm="wordpiece")
    assert len(ours.get_vocab().keys() & theirs.get_vocab().keys()) > 570
    assert ours.convert_ids_to_tokens(ours.encode("the")) == ["[CLS]", "the", "[SEP]"]


def test_lower_casing_keeps_voiced_kana_apart():
    tokenizer = trained(["ガス カス GAS"] * 3, algorithm="wordpiece", lowercase=True)
    assert tokenizer.tokenize("ガス カス Gas") == ["ガス", "カス", "gas"]
