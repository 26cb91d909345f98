import warnings
from collections import Counter

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_tokenizers_ext import TrainingConfig, load, train
from hf_tokenizers_ext.analysis import inspect
from hf_tokenizers_ext.analysis.summary import AWKWARD_TEXTS
from hf_tokenizers_ext.corpus.reading import parts
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS
from hf_tokenizers_ext.spaces.sweep import plan_sweep, run_sweep
from hf_tokenizers_ext.training import count_pieces, counting, cut_bpe, extend, prune, train_from_counts
from hf_tokenizers_ext.training.learning import byte_merging
from tests.corpus.samples import files_of
from tests.training.samples import ENGLISH, LINES, OTHER_ENGLISH, merges_of, saved_files, token_count, trained
from tests.training.textbook import textbook_merges

SUPERWORDS = {"vocab_size": 900, "superwords_after": 600, "pattern": "cl100k", "show_progress": False}
WORDS = st.lists(
    st.sampled_from([" a", " a", " b", "ab", "a", " ", ",", "é", "1", "12", "\n", "\t"]), max_size=25
)


@pytest.fixture(scope="module")
def tokenizer():
    return trained(**SUPERWORDS)


def most_words(tokenizer):
    return max(len(text.split()) for text in tokenizer.model.token_bytes() if text)


@pytest.mark.filterwarnings("ignore:the corpus fills only")
@settings(max_examples=120)
@given(
    texts=st.lists(WORDS.map("".join).filter(bool), min_size=1, max_size=6),
    pattern=st.sampled_from(list(PATTERNS)),
    in_words=st.integers(0, 8),
    in_phrases=st.integers(1, 20),
    min_frequency=st.integers(0, 3),
    max_token_words=st.none() | st.integers(2, 3),
    max_token_length=st.none() | st.integers(2, 8),
)
def test_the_merges_are_the_textbooks(texts, in_words, in_phrases, **chosen):
    sizes = {"superwords_after": 260 + in_words, "vocab_size": 260 + in_words + in_phrases}
    config = TrainingConfig(**sizes, **chosen, show_progress=False)
    assert merges_of(train_from_counts(config, count_pieces(config, texts))) == textbook_merges(
        config, [texts]
    )


@pytest.fixture(scope="module")
def wikipedia(data):
    """The counts of its first nine tenths, and the lines of the rest."""
    text = (data / "corpora" / "enwiki.txt").read_text(encoding="utf-8")
    lines = [f"{line}\n" for line in text.split("\n") if line.strip()]
    cut = len(lines) * 9 // 10
    return count_pieces(TrainingConfig(**SUPERWORDS), lines[:cut]), lines[cut:]


@pytest.mark.parametrize(("size", "saving"), [(32_000, 0.17), (64_000, 0.21)])
def test_english_takes_fewer_tokens(wikipedia, tmp_path, size, saving):
    counts, rest = wikipedia
    config = TrainingConfig(**SUPERWORDS | {"vocab_size": size, "superwords_after": size * 6 // 10})
    train_from_counts(config, counts).save_pretrained(tmp_path)
    saved, plain = load(tmp_path), train_from_counts(config.replace(superwords_after=None), counts)
    assert len(saved) == len(plain) == size
    assert token_count(saved, rest) <= (1 - saving) * token_count(plain, rest)
    stock = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert saved(rest[:1000])["input_ids"] == [each.ids for each in stock.encode_batch(rest[:1000])]


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"pattern": "gpt2"},
        {"pattern": "qwen", "phrase_pattern": "k-exaone"},
        {"phrase_pattern": r"[.\n]"},
    ],
)
def test_the_stock_backend_gives_the_same_ids_and_any_text_comes_back(chosen, tmp_path):
    trained(**SUPERWORDS | chosen).save_pretrained(tmp_path)
    ours, stock = load(tmp_path), AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False)
    assert "ĠofĠthe" in ours.tokenize("the value of the x")

    @given(
        st.text() | WORDS.map("".join) | st.sampled_from([*AWKWARD_TEXTS.values(), "".join(OTHER_ENGLISH)])
    )
    def check(text):
        ids = ours.encode(text)
        assert ids == stock.encode(text)
        assert ours.decode(ids) == stock.decode(ids) == text

    check()


@given(st.sampled_from(list(PATTERNS)), st.text("a 12345\n\r\t.٣", max_size=30))
def test_phrases_cover_the_text_and_digits_keep_their_grouping(pattern, text):
    phrases = regex.findall(TrainingConfig(**SUPERWORDS | {"pattern": pattern}).phrases, text)
    assert "".join(phrases) == text
    has_digits = regex.compile(r"\p{N}").search
    assert list(filter(has_digits, phrases)) == list(
        filter(has_digits, regex.findall(PATTERNS[pattern], text))
    )


def test_a_cut_is_what_training_gives_on_either_side_of_the_transition(tokenizer, tmp_path):
    for size, transition in (750, 600), (600, None), (400, None):
        direct = trained(**SUPERWORDS | {"vocab_size": size, "superwords_after": transition})
        del direct.attachments["README.md"]
        cut = cut_bpe(tokenizer, size)
        assert saved_files(cut, tmp_path / f"cut{size}") == saved_files(direct, tmp_path / f"direct{size}")


def test_words_that_run_out_leave_their_room_to_phrases_and_the_recipe_says_so():
    with pytest.warns(UserWarning, match="fills only"):
        short = trained(["to be or not\n"] * 2, **SUPERWORDS)
    assert short.tokenize("to be or not\n") == ["toĠbeĠorĠnotĊ"]
    recipe = TrainingConfig.from_yaml(short.attachments["training_config.yaml"])
    assert (recipe.superwords_after, recipe.vocab_size) == (268, 272)
    assert merges_of(train(recipe, ["to be or not\n"] * 2)) == merges_of(short)


def test_a_sweep_compares_with_and_without(tmp_path):
    for name, texts in {"data": ENGLISH, "held_out": OTHER_ENGLISH}.items():
        (tmp_path / name).write_text("".join(texts), encoding="utf-8")
    varied = {"vocab_size": [800, 900], "superwords_after": [None, 600], "max_token_words": 2}
    runs = plan_sweep(SUPERWORDS | varied | {name: str(tmp_path / name) for name in ("data", "held_out")})
    results = run_sweep(runs, tmp_path / "out")
    assert [most_words(load(result.folder)) for result in results] == [1, 2, 1, 2]
    for run, result in zip(runs, results, strict=True):
        direct = saved_files(train(run.config), tmp_path / "direct")
        assert files_of(result.folder)["tokenizer.json"] == direct["tokenizer.json"]


def test_extend_keeps_the_limit_on_words_and_prune_keeps_what_is_used():
    tokenizer, saying = trained(**SUPERWORDS, max_token_words=3), ["we all know that it is so"] * 9
    with pytest.warns(UserWarning, match="fills only"):
        extended = extend(tokenizer, saying, add=50)
    assert most_words(extended) == 3
    assert token_count(extended, saying[:1]) == 3
    pruned = prune(extended, saying, vocab_size=300)
    assert pruned.tokenize(saying[0]) == extended.tokenize(saying[0])
    assert pruned.decode(pruned.encode(OTHER_ENGLISH[0])) == OTHER_ENGLISH[0]


def test_inspect_and_the_card_tell_of_them(tokenizer):
    facts = inspect(tokenizer).facts
    spanning = sum(len(text.split()) > 1 for text in tokenizer.model.token_bytes() if text)
    assert facts["Tokens that span words"].startswith(f"{spanning} ")
    assert facts["Unreachable tokens"].startswith("13 ")  # the bytes that no UTF-8 holds
    view = inspect(tokenizer, "one of the best", trace=True)
    assert " of the" in [run.text for run in view.runs]
    assert "ĠofĠthe" in str([table.rows for table in view.tables()])
    assert "no promise of a better model" in tokenizer.attachments["README.md"]


def lines_that_never_repeat(count, word):
    chance = np.random.default_rng(len(word))
    return [f"{word} {bytes(chance.integers(97, 123, 20, np.uint8)).decode()}\n" for _ in range(count)]


def test_past_the_bound_every_occurrence_has_the_same_chance(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "plan_parts", lambda sources: parts.plan_parts(sources, 30_000))
    lines = [*lines_that_never_repeat(10_000, "early"), *["again and again\n"] * 10_000]
    (path := tmp_path / "text.txt").write_text("".join([*lines, *lines_that_never_repeat(10_000, "late")]))
    with pytest.warns(UserWarning, match="exceeds superword_bytes"):
        counts = count_pieces(TrainingConfig(**SUPERWORDS, superword_bytes=40_000), path)
    assert 30_000 < len(counts.phrases.text) <= 40_000
    assert len(counts.pieces.text) <= 10_000
    kept = Counter()
    for phrase, count in counts.phrases:
        kept[phrase.split()[0]] += count
    assert list(kept.values()) == pytest.approx([10_000 * counts.phrases.share] * 3, rel=0.15)


@pytest.mark.filterwarnings("ignore:the corpus exceeds")
def test_phrases_that_stay_long_in_ids_are_sampled_too(monkeypatch):
    sizes, learn = [], byte_merging.learn_merges
    monkeypatch.setattr(
        byte_merging, "learn_merges", lambda words, *rest: sizes.append(len(words.ids)) or learn(words, *rest)
    )
    with pytest.warns(UserWarning, match="tokens than superword_bytes allows"):
        trained(**SUPERWORDS | {"superwords_after": 261, "superword_bytes": 100_000})
    assert len(sizes) == 2 and 20_000 < sizes[1] <= 25_000


@pytest.mark.parametrize("bound", [20_000, 10**8])
def test_threads_and_a_cluster_change_nothing(tmp_path, monkeypatch, bound):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(counting, "plan_parts", lambda sources: parts.plan_parts(sources, 50_000))
    (path := tmp_path / "text.txt").write_text("".join(LINES), encoding="utf-8")
    config = TrainingConfig(**SUPERWORDS, data=path, superword_bytes=bound)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with warnings.catch_warnings(), distributed.LocalCluster(n_workers=2, **options) as cluster:
        warnings.filterwarnings("ignore", ".* superword_bytes")
        expected = merges_of(train(config, scheduler=cluster.scheduler_address))
        for threads in "1", "3":
            monkeypatch.setenv("HFTOK_THREADS", threads)
            assert merges_of(train(config)) == expected


def test_counts_without_phrases_are_refused():
    config = TrainingConfig(**SUPERWORDS)
    plain = config.replace(superwords_after=None)
    assert (
        config.replace(superwords_after=700).counting_key() == config.counting_key() != plain.counting_key()
    )
    with pytest.raises(ValueError, match="other settings of superwords"):
        train_from_counts(config, count_pieces(plain, ENGLISH))
