import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import TrainingConfig, load, train
from hf_tokenizers_ext.corpus import Source
from hf_tokenizers_ext.training import count_pieces, train_from_counts
from tests.corpus.samples import files_of
from tests.training.samples import (
    ALGORITHMS,
    AWKWARD,
    ENGLISH,
    JAPANESE,
    merges_of,
    saved_files,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")


def round_trips(tokenizer, text):
    return tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "unigram"}, {"algorithm": "unigram", "span_words": True}], ids=str
)
@pytest.mark.parametrize("corpus", [ENGLISH[:300], AWKWARD * 20], ids=["plain", "awkward"])
def test_any_text_round_trips_whatever_the_corpus(options, corpus):
    tokenizer = trained(corpus, **options)

    @settings(max_examples=30)
    @given(st.text())
    def check(text):
        assert round_trips(tokenizer, text)

    check()
    assert [text for text in AWKWARD if not round_trips(tokenizer, text)] == []


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_small_corpus_gives_a_smaller_vocabulary_and_says_so(algorithm, tmp_path):
    with pytest.warns(UserWarning, match="of the 8,000 tokens") as caught:
        tokenizer = trained(ENGLISH[:10], algorithm=algorithm, vocab_size=8000)
    assert f"only {len(tokenizer)} of" in str(caught[0].message)
    tokenizer.save_pretrained(tmp_path)
    assert (
        TrainingConfig.from_file(tmp_path / "training_config.yaml").vocab_size == len(load(tmp_path)) < 1000
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("text", ["a", " a", "\0a"])
def test_the_smallest_corpora_train(algorithm, text):
    tokenizer = trained([text], algorithm=algorithm)
    assert tokenizer.tokenize("a") == ["a"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("texts", [[], [""], ["<pad>"]])
def test_an_empty_corpus_is_refused(algorithm, texts):
    with pytest.raises(ValueError, match="no text"):
        trained(texts, algorithm=algorithm, pad_token="<pad>")


@pytest.mark.parametrize(
    "options",
    [*({"algorithm": name} for name in ALGORITHMS), {"algorithm": "unigram", "span_words": True}],
    ids=str,
)
def test_the_end_of_a_long_line_is_used(options):
    line = " ".join("".join(ENGLISH).split())[:10_000] + "".join(f" {n} xylophone" for n in range(200))
    assert any("xylophone" in token for token in trained([line], **options).get_vocab())


SAVE_ALL = """
import sys
from hashlib import sha256
from importlib.metadata import version
from tests.training.samples import ALGORITHMS, ENGLISH, JAPANESE, trained
for algorithm in ALGORITHMS:
    trained(ENGLISH + JAPANESE, algorithm=algorithm).save_pretrained(f"{sys.argv[1]}/{algorithm}")
"""


def test_another_process_with_other_threads_writes_identical_files(tmp_path, monkeypatch):
    one_thread = os.environ | {"HFTOK_THREADS": "1", "RAYON_NUM_THREADS": "1", "PYTHONHASHSEED": "1"}
    subprocess.run(
        [sys.executable, "-c", SAVE_ALL, tmp_path], env=one_thread, cwd=Path(__file__).parents[2], check=True
    )
    monkeypatch.setenv("HFTOK_THREADS", "3")
    for algorithm in ALGORITHMS:
        theirs = files_of(tmp_path / algorithm)
        assert {"README.md", "training_config.yaml"} < theirs.keys()
        assert (
            saved_files(trained(ENGLISH + JAPANESE, algorithm=algorithm), tmp_path / f"our-{algorithm}")
            == theirs
        )


def test_a_pair_past_32_bits_is_counted_or_refused(tmp_path, capsys):
    (tmp_path / "words.counts").write_text(f"xy\t{2**31}\nxyz\t{2**31 + 1}\nab\t9\n")
    source = Source(tmp_path / "words.counts")
    assert merges_of(trained(source, log_merges=True)) == [("x", "y"), ("xy", "z"), ("a", "b")]
    log = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert log[0] == {"id": 260, "left": "x", "right": "y", "count": 2**32 + 1}
    assert [entry["count"] for entry in log[1:]] == [2**31 + 1, 9]
    for algorithm in "bpe", "wordpiece":
        with pytest.raises(ValueError, match="4,294,967,297 times"):
            trained(source, algorithm=algorithm, backend="tokenizers")
    assert trained(source, algorithm="wordpiece").tokenize("xyz xy") == ["xyz", "xy"]
    assert {"xyz", "é"} < trained(source, algorithm="unigram", initial_alphabet=["é"]).get_vocab().keys()


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_no_special_tokens_and_id_zero_are_respected(algorithm, tmp_path):
    trained(algorithm=algorithm, special_tokens=[]).save_pretrained(tmp_path / "none")
    assert (load(tmp_path / "none").all_special_ids, len(load(tmp_path / "none"))) == ([], 600)
    roles = {"bos_token": "<e>", "pad_token": "<e>", "add_bos_token": True, "model_max_length": 77}
    trained(algorithm=algorithm, special_tokens=["<e>", "<x>"], **roles).save_pretrained(tmp_path / "zero")
    zero = load(tmp_path / "zero")
    assert zero(["", "<x>"], padding=True)["input_ids"] == [[0, 0], [0, 1]]
    assert (zero.eos_token, zero.model_max_length) == (None, 77)


@pytest.mark.parametrize(
    ("algorithm", "setting"),
    [
        *(
            (name, setting)
            for name in ALGORITHMS
            for setting in ({"min_piece_frequency": 9}, {"max_pieces": 200}, {"sample_bytes": 9000})
        ),
        ("bpe", {"min_frequency": 100}),
        ("bpe", {"pattern": "cl100k"}),
        ("bpe", {"pattern": r"\w+"}),
        ("bpe", {"normalizer": "nfkc"}),
        ("bpe", {"add_prefix_space": True}),
        ("bpe", {"split_digits": "contiguous"}),
        ("unigram", {"span_words": True}),
        ("wordpiece", {"min_frequency": 100}),
        ("wordpiece", {"lowercase": True}),
        ("wordpiece", {"strip_accents": True}),
        ("wordpiece", {"continuing_subword_prefix": "@@"}),
    ],
    ids=str,
)
def test_a_setting_changes_the_vocabulary(algorithm, setting):
    texts = ENGLISH[:400] + ["Café ＡＢ 1999\n"] * 50
    assert (
        trained(texts, algorithm=algorithm, **setting).get_vocab()
        != trained(texts, algorithm=algorithm).get_vocab()
    )


@pytest.mark.parametrize(
    "options",
    [{"backend": "native"}, {"backend": "tokenizers"}, {"algorithm": "unigram"}, {"algorithm": "wordpiece"}],
    ids=str,
)
def test_max_token_length_is_reached_and_not_passed(options):
    tokenizer = trained(max_token_length=4, **options)
    learned = [token for token in tokenizer.get_vocab() if not token.startswith(("<", "["))]
    assert max(len(token.removeprefix("##")) for token in learned) == 4


@pytest.mark.parametrize("algorithm", ["unigram", "wordpiece"])
def test_the_alphabet_is_the_initial_and_the_most_frequent_characters(algorithm):
    tokenizer = trained(
        ["aaaa" * 9, "bbb" * 9, "cd"], algorithm=algorithm, limit_alphabet=3, initial_alphabet=["é"]
    )
    assert {token for token in tokenizer.get_vocab() if len(token) == 1} == {"a", "b", "é"}


@pytest.mark.filterwarnings("ignore:vocab_size 90 has no room")
@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "unigram"},
        {"algorithm": "unigram", "backend": "sentencepiece"},
        {"algorithm": "wordpiece", "vocab_size": 90},
    ],
    ids=str,
)
def test_the_saved_recipe_repeats_a_small_vocabulary_that_is_mostly_characters(settings):
    texts = ["the cat"] * 9 + list(map(chr, range(0x4E00, 0x4E64)))
    first = trained(texts, **settings)
    recipe = TrainingConfig.from_yaml(first.attachments["training_config.yaml"])
    assert train(recipe, texts).get_vocab() == first.get_vocab()


def test_more_characters_than_ids():
    texts = ["".join(map(chr, range(0x4E00, 0x4E00 + size))) for size in (2000, 50)]
    unigram = trained(texts, algorithm="unigram")
    assert len(unigram) <= 600 and round_trips(unigram, texts[0])
    with pytest.warns(UserWarning, match="no room for all 2,000 characters"):
        assert trained(texts, algorithm="wordpiece").tokenize(texts[0][0] + texts[0][-1]) == ["一", "[UNK]"]
    for algorithm in ("unigram", "wordpiece"):
        with pytest.raises(ValueError, match="vocab_size"):
            trained(texts, algorithm=algorithm, limit_alphabet=1000)


def test_a_dataset_and_a_generator_are_the_same_corpus():
    from datasets import Dataset

    expected = merges_of(trained())
    assert (
        merges_of(trained(Dataset.from_dict({"text": ENGLISH})))
        == merges_of(trained(iter(ENGLISH)))
        == expected
    )


def test_missing_held_out_text_stops_before_the_corpus_is_read():
    texts = iter(ENGLISH)
    with pytest.raises(FileNotFoundError, match=r"absent\.txt"):
        trained(texts, held_out="absent.txt")
    assert next(texts) == ENGLISH[0]
    with pytest.raises(ValueError, match="nothing to train on"):
        train(TrainingConfig())


@pytest.mark.parametrize(
    "other", [{"pattern": "gpt2"}, {"normalizer": "nfc"}, {"algorithm": "unigram"}], ids=str
)
def test_counts_of_text_that_was_split_otherwise_are_refused(other):
    config = TrainingConfig(vocab_size=300, show_progress=False)
    counts = count_pieces(config, ENGLISH)
    assert len(train_from_counts(config.replace(vocab_size=280), counts)) == 280
    with pytest.raises(ValueError, match="split in another way"):
        train_from_counts(config.replace(**other), counts)
