import json
import re
from hashlib import sha256
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import AhoCorasickTokenizer, TrainingConfig
from hf_tokenizers_ext.training import count_pieces, train_from_counts
from tests.training.samples import (
    ENGLISH,
    OTHER_ENGLISH,
    token_count,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")

BACKENDS = ["native", "sentencepiece"]


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=30)
@given(
    st.lists(st.text("ab1 \t\r\n▁\0\x1f␊<>字\xa0\ufeff", min_size=1), min_size=1),
    st.integers(260, 290),
    st.booleans(),
)
def test_unigram_trains_on_any_corpus_at_any_size(backend, texts, vocab_size, span_words):
    config = TrainingConfig(
        algorithm="unigram",
        backend=backend,
        vocab_size=vocab_size,
        span_words=span_words,
        show_progress=False,
    )
    tokenizer = train_from_counts(config, count_pieces(config, texts * 2))
    assert len(tokenizer) <= vocab_size
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts
    assert all(any(piece in text for text in texts) for piece in tokenizer.model.pieces[260:])


@pytest.mark.skipif(version("sentencepiece") != "0.2.3", reason="another sentencepiece may score otherwise")
def test_a_stored_recipe_gives_the_ids_that_it_gave():
    """CI runs this on its oldest and its newest environment."""
    lines = (Path(__file__).parents[2] / "LICENSE").read_text(encoding="utf-8").splitlines()
    vocab = trained(lines, version=3, algorithm="unigram", vocab_size=500).get_vocab()
    assert sha256(" ".join(sorted(vocab, key=vocab.get)).encode()).hexdigest()[:16] == "42b38f7aa4356d18"


@pytest.mark.parametrize("backend", BACKENDS)
def test_scores_are_real_and_text_is_as_short_as_with_sentencepiece_on_its_own(backend, tmp_path):
    train_lines, test_lines = (
        [" ".join(line.split()) for line in lines] for lines in (ENGLISH, OTHER_ENGLISH)
    )
    tokenizer = trained(train_lines, algorithm="unigram", backend=backend, vocab_size=800)
    assert isinstance(tokenizer, AhoCorasickTokenizer) and len(tokenizer) == 800
    pieces = [
        score
        for score, kind in zip(tokenizer.model.scores, tokenizer.model.kinds, strict=True)
        if kind == "NORMAL"
    ]
    assert sum(2.718281828**score for score in pieces) == pytest.approx(1, abs=0.1)
    options = {"byte_fallback": True, "add_dummy_prefix": False, "vocab_size": 800, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(train_lines), model_prefix=tmp_path / "m", **options
    )
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "m.model")).encode(test_lines)
    assert token_count(tokenizer, test_lines) < 1.03 * sum(map(len, theirs))


@pytest.mark.parametrize("backend", BACKENDS)
def test_white_space_is_learned_and_words_are_spanned_only_if_asked(backend):
    texts = [f"\t\tof the {word}\n\n" for word in "".join(ENGLISH[:200]).split()]
    plain = trained(texts, algorithm="unigram", backend=backend)
    assert plain.tokenize("\t\tof the")[-2:] == ["of", " the"]
    assert {"\n\n", "\t"} < plain.get_vocab().keys()
    spanning = trained(texts, algorithm="unigram", backend=backend, span_words=True)
    assert any("of the" in piece for piece in spanning.get_vocab())


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_piece_that_spans_words_is_made_of_whole_words(backend):
    pieces = trained(algorithm="unigram", backend=backend, vocab_size=1200, span_words=True).get_vocab()
    spanning = [piece.split() for piece in pieces if len(piece.split()) > 1]
    assert len(spanning) > 50
    assert set(chain(*spanning)) <= set(re.findall(r"[^\W\d_]+", "".join(ENGLISH)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_alphabet_and_the_length_are_obeyed(backend):
    limits = {"limit_alphabet": 20, "initial_alphabet": ["é"], "max_token_length": 3}
    pieces = trained(algorithm="unigram", backend=backend, vocab_size=400, **limits).model.pieces[260:]
    alphabet = {piece for piece in pieces if len(piece) == 1}
    assert (len(pieces), len(alphabet), max(map(len, pieces))) == (140, 20, 3)
    assert "é" in alphabet and alphabet == set("".join(pieces))


def test_indentation_is_learned_natively():
    texts = ["if x:\n", " " * 8 + "return y\n"] * 9
    assert trained(texts, algorithm="unigram").tokenize(texts[1])[:2] == [" " * 7, " return"]


def test_characters_that_sentencepiece_reserves_are_learned_natively():
    tokenizer = trained(["a ▁▅\0 b"] * 9, algorithm="unigram")
    assert " ▁▅\0" in tokenizer.get_vocab()


def test_native_ids_and_scores_depend_on_no_library_or_machine():
    """CI runs this on its oldest and its newest environment."""
    lines = (Path(__file__).parents[2] / "LICENSE").read_text(encoding="utf-8").splitlines()
    model = trained(lines, algorithm="unigram", vocab_size=500).model
    assert sha256(json.dumps([model.pieces, model.scores]).encode()).hexdigest()[:16] == "74a27a266ebb1c32"
