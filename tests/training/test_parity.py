import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.corpus import Source
from hf_tokenizers_ext.spaces.sweep import plan_sweep, run_sweep
from hf_tokenizers_ext.training import count_pieces, cut_bpe, train_from_counts
from hf_tokenizers_ext.training.counting import PreTokenCounter
from tests.training.samples import ENGLISH, JAPANESE, OTHER_ENGLISH, merges_of, saved_files, token_count
from tests.training.textbook import textbook_merges

pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")
needs_oracle = pytest.mark.skipif(
    not hasattr(trainers, "ParityBpeTrainer"), reason="this version of tokenizers has no ParityBpeTrainer"
)

LINE = st.text(" aabé字~1", min_size=1, max_size=20).filter(str.strip).map("{}\n".format)
LANGUAGES = st.lists(
    st.tuples(st.lists(LINE, min_size=1, max_size=5), st.lists(LINE, min_size=2, max_size=2)),
    min_size=2,
    max_size=4,
)
ENGLISH_AND_JAPANESE = [
    (ENGLISH, [line for line in OTHER_ENGLISH if line.strip()][:20]),
    (JAPANESE, JAPANESE[::7][:20]),
]


def recipe(folder, languages, **chosen):
    """`languages` lists the lines of each one's corpus and of its translation."""
    data, parity = [], {}
    for name, (corpus, translation) in zip("zyxwvutsrqponmlk", languages, strict=False):
        (folder / f"{name}.txt").write_bytes("".join(corpus).encode())
        (folder / f"{name}-common.txt").write_bytes("".join(translation).encode())
        data.insert(0, Source(folder / f"{name}.txt", language=name))
        parity[name] = folder / f"{name}-common.txt"
    return TrainingConfig(**{"vocab_size": 500, "show_progress": False} | chosen, data=data, parity=parity)


def merges_for(config):
    return merges_of(train_from_counts(config, count_pieces(config)))


def oracles_merges(config, languages):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainers.ParityBpeTrainer(
        num_merges=config.vocab_size - 260,
        global_merges=config.parity_after,
        min_frequency=config.min_frequency,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    ).train_from_iterator(tokenizer, *map(list, zip(*languages, strict=True)))
    return list(map(tuple, json.loads(tokenizer.to_str())["model"]["merges"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("languages")


@pytest.fixture(scope="module")
def news(data):
    files = sorted((data / "ntrex").glob("*.txt"))
    return {
        path.stem: [f"{line}\n" for line in path.read_text("utf-8").split("\n") if line] for path in files
    }


@needs_oracle
@settings(max_examples=80)
@given(languages=LANGUAGES, parity_after=st.integers(0, 6), min_frequency=st.integers(0, 3))
def test_the_merges_are_those_of_the_tokenizers_library(folder, languages, **chosen):
    config = recipe(folder, languages, vocab_size=290, pattern="gpt2", **chosen)
    assert merges_for(config) == oracles_merges(config, languages)


@needs_oracle
def test_and_on_real_text_too(news, tmp_path):
    languages = [(lines[:150], lines[1200:1230]) for lines in news.values()]
    config = recipe(tmp_path, languages, vocab_size=2000, parity_after=300, pattern="gpt2")
    assert merges_for(config) == oracles_merges(config, languages)


@settings(max_examples=80)
@given(
    languages=LANGUAGES,
    parity_after=st.integers(0, 12),
    superwords_after=st.none() | st.integers(260, 270),
    min_frequency=st.integers(1, 2),
    max_token_length=st.none() | st.integers(2, 8),
)
def test_with_or_without_superwords_they_are_the_textbooks(folder, languages, **chosen):
    config = recipe(folder, languages, vocab_size=280, **chosen)
    assert merges_for(config) == textbook_merges(config, *zip(*languages, strict=True))


def test_sixteen_languages_cost_about_the_same(data, news, tmp_path):
    languages = [(lines[:1200], lines[1200:1500]) for lines in news.values()]
    config = recipe(tmp_path, languages, vocab_size=16_000, pattern="o200k", superwords_after=9600)
    english = list(config.parity)[list(news).index("eng")]
    config = config.replace(data=[*config.data, Source(data / "corpora" / "enwiki.txt", language=english)])
    counts = count_pieces(config)
    alone, with_superwords = (
        [token_count(tokenizer, lines[1500:]) for lines in news.values()]
        for tokenizer in (
            train_from_counts(each, counts) for each in (config.replace(superwords_after=None), config)
        )
    )
    assert max(alone) <= 1.15 * min(alone)
    assert max(with_superwords) < 1.25 * min(with_superwords)
    assert sum(with_superwords) < sum(alone)


@pytest.mark.parametrize("size", [300, 380, 450])
def test_a_cut_is_what_training_gives(tmp_path, size):
    config = recipe(tmp_path, ENGLISH_AND_JAPANESE, parity_after=60, superwords_after=400)
    smaller = config.replace(
        vocab_size=size, parity_after=min(60, size - 260), superwords_after=400 if size > 400 else None
    )
    cut, direct = cut_bpe(train(config), size), train_from_counts(smaller, count_pieces(smaller))
    assert saved_files(cut, tmp_path / "cut") == saved_files(direct, tmp_path / "direct")


def test_a_cluster_gives_the_same(tmp_path):
    distributed = pytest.importorskip("distributed")
    config = recipe(tmp_path, ENGLISH_AND_JAPANESE, superwords_after=400)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        assert merges_of(train(config, scheduler=cluster.scheduler_address)) == merges_for(config)


def test_a_small_language_is_kept_whole_and_leaves_its_room_to_a_large_one(tmp_path):
    languages = [ENGLISH_AND_JAPANESE[0], (JAPANESE[:10], JAPANESE[:20])]
    with pytest.warns(UserWarning, match="exceeds superword_bytes"):
        large, small = count_pieces(
            recipe(tmp_path, languages, superwords_after=400, superword_bytes=20_000)
        ).languages
    assert small.phrases.share == 1
    assert 12_000 < len(large.phrases.text) <= 20_000 - len(small.phrases.text)


def test_the_recipe_and_the_card_keep_the_order_of_the_languages_but_no_private_path(tmp_path):
    attachments = train(recipe(tmp_path, ENGLISH_AND_JAPANESE)).attachments
    assert list(TrainingConfig.from_yaml(attachments["training_config.yaml"]).parity) == ["z", "y"]
    assert "in each of z, y" in attachments["README.md"]
    for text in attachments.values():
        assert "z-common.txt" in text and tmp_path.name not in text


def test_a_sweep_trains_again_when_a_translation_changes(tmp_path):
    (tmp_path / "other.txt").write_text("Some other text.")
    fixed = recipe(tmp_path, ENGLISH_AND_JAPANESE, held_out=tmp_path / "other.txt").to_dict()
    runs = plan_sweep(fixed | {"parity": [{}, fixed["parity"]], "parity_after": 10})
    before = [result.folder for result in run_sweep(runs, tmp_path / "out")]
    (tmp_path / "y-common.txt").write_text("猫\n" * 20, encoding="utf-8")
    after = [result.folder for result in run_sweep(runs, tmp_path / "out")]
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("y-common.txt", "一\n\n二\n", "z has 20 documents and y has 2$"),
        ("y-common.txt", "\n", "the translation into y holds no text"),
        ("y-common.txt", "一二三" * 10**6, "the translation into y is over 8,000,000 bytes"),
        ("z.txt", " \n", "the sources of the language z hold no text"),
    ],
    ids=["unequal", "empty", "huge", "no corpus"],
)
def test_wrong_files_are_named_before_any_counting(tmp_path, monkeypatch, file, content, message):
    config = recipe(tmp_path, ENGLISH_AND_JAPANESE)
    (tmp_path / file).write_text(content, encoding="utf-8")
    monkeypatch.delattr(PreTokenCounter, "count")
    with pytest.raises(ValueError, match=message):
        train(config)


def test_sources_may_be_passed_but_not_bare_texts(tmp_path):
    config = recipe(tmp_path, ENGLISH_AND_JAPANESE)
    assert merges_of(train(config.replace(data=[]), config.data)) == merges_for(config)
    with pytest.raises(ValueError, match="language y has a translation, but no source"):
        train(config, config.data[1:])
    with pytest.raises(ValueError, match="not texts from Python"):
        train(config, ENGLISH)
