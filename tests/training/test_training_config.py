from itertools import combinations
from pathlib import Path

import pytest

from hf_tokenizers_ext import TrainingConfig
from hf_tokenizers_ext.training.algorithms import BACKENDS
from hf_tokenizers_ext.training.learning.trainer import LEARNERS
from tests.training.samples import ALGORITHMS

ROOT = Path(__file__).parents[2]
RECIPES = [path for path in sorted(ROOT.glob("configs/*.yaml")) if "sweep" not in path.name]
PARITY = {"a": "a.txt", "b": "b.txt"}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_round_trips(algorithm, tmp_path):
    config = TrainingConfig(
        algorithm=algorithm,
        special_tokens=["null", "007", "a: b", "\x85🙂\n", "[UNK]"],
        mask_token="<mask>",
        data=["a.txt", {"path": "b.csv", "column": "body", "weight": 0.5}],
        card={"language": ["no"]},
    )
    assert TrainingConfig.from_dict(config.to_dict()) == TrainingConfig(**config.model_dump()) == config
    for name, text in {"recipe.JSON": config.to_json(), "recipe.yaml": config.to_yaml()}.items():
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
            assert TrainingConfig.from_file(tmp_path / name) == config


@pytest.mark.parametrize(
    ("settings", "tokens", "roles"),
    [
        ({}, "<unk> <s> </s> <pad>", "<unk> </s>"),
        ({"special_tokens": []}, "", "None None"),
        ({"special_tokens": ["<x>", "</s>"]}, "<x> </s>", "None </s>"),
        ({"special_tokens": ["<x>"], "eos_token": "<end>"}, "<x> <end>", "None <end>"),
        ({"unk_token": None, "bos_token": "<e>", "eos_token": "<e>"}, "<e> <pad>", "None <e>"),
        ({"algorithm": "wordpiece"}, "[PAD] [UNK] [CLS] [SEP] [MASK]", "[UNK] None"),
    ],
)
def test_special_tokens_and_roles_complete_each_other(settings, tokens, roles):
    config = TrainingConfig(**settings)
    assert config.special_tokens == tokens.split()
    assert f"{config.unk_token} {config.eos_token}" == roles
    assert config.replace() == config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vocab_sise": 9}, "unknown setting vocab_sise"),
        ({"data": [{"path": "a", "colum": "b"}]}, "colum"),
        ({"data": {"path": "a", 1: 2, "self": 3}}, "unknown setting data.0.1; unknown setting data.0.self"),
        ({"algorithm": "char"}, "algorithm: .*'bpe'"),
        ({"vocab_size": 259}, "at least 260"),
        ({"vocab_size": 10**9}, "vocab_size: .*2000000"),
        (
            {"algorithm": "unigram", "pattern": "gpt2", "dropout": 0.1},
            "unigram has no use for dropout, pattern",
        ),
        ({"algorithm": "unigram", "backend": "tokenizers"}, "unigram is native or sentencepiece, not tok"),
        ({"backend": "sentencepiece"}, "the backend of bpe is native or tokenizers, not sentencepiece"),
        ({"algorithm": "wordpiece", "end_of_word_suffix": "</w>"}, "no use for end_of_word_suffix"),
        ({"limit_alphabet": 100}, "bpe has no use for limit_alphabet"),
        ({"log_merges": True, "backend": "tokenizers"}, "log_merges needs backend native"),
        ({"algorithm": "wordpiece", "special_tokens": []}, "needs an unk_token"),
        ({"special_tokens": ["<a>", "<a>"]}, "twice"),
        ({"special_tokens": [""]}, "special_tokens.0"),
        ({"special_tokens": "<a>"}, "special_tokens: .*list"),
        ({"special_tokens": ["§"]}, "spells a byte"),
        ({"special_tokens": [], "add_bos_token": True}, "needs a bos_token"),
        ({"add_prefix_space": True, "split_digits": "individual"}, "before every number"),
        ({"min_frequency": 2**63}, "min_frequency: .*less than"),
        ({"pattern": "("}, "pattern"),
        ({"superwords_after": 32_000}, r"superwords_after must be below vocab_size \(32,000\)"),
        ({"superwords_after": 259}, "at least 260"),
        ({"superwords_after": 0.6}, "superwords_after: .*integer"),
        ({"superwords_after": 999, "algorithm": "unigram"}, "unigram has no use for superwords_after"),
        ({"superwords_after": 999, "backend": "tokenizers"}, "superwords_after needs backend native"),
        ({"superwords_after": 999, "add_prefix_space": True}, "cannot go with add_prefix_space"),
        ({"superwords_after": 999, "pattern": r"\w+"}, "needs a phrase_pattern too"),
        ({"superwords_after": 999, "phrase_pattern": "cl100k"}, "phrase_pattern is k-exaone or a regular"),
        ({"superwords_after": 999, "phrase_pattern": "("}, "pattern"),
        ({"max_token_words": 3}, "max_token_words needs superwords_after"),
        ({"parity_after": 3}, "parity_after needs parity"),
        ({"parity": {"a": "a.txt"}}, "at least two languages"),
        ({"parity": {False: "no.txt"}}, 'write "no"'),
        ({"parity": PARITY, "algorithm": "wordpiece"}, "wordpiece has no use for parity"),
        ({"parity": PARITY, "end_of_word_suffix": "</w>"}, "parity needs backend native"),
        ({"parity": PARITY, "parity_after": 31_741}, "leaves 31,740 tokens to learn"),
        ({"parity": PARITY | {"c": {"path": "c", "weight": 2}}}, "translation into c takes no weight"),
        ({"parity": PARITY, "data": "x.txt"}, "x.txt has none"),
        ({"parity": PARITY, "data": {"path": "x", "language": "c"}}, "c has no translation"),
        ({"parity": PARITY, "data": {"path": "x", "language": "a"}}, "b has a translation, but no source"),
        ({"added_tokens": ["<s>"]}, "'<s>' is twice"),
        ({"added_tokens": ["a"]}, "spells a byte"),
        ({"reserved_tokens": 99, "added_tokens": ["<a>"], "vocab_size": 300}, "at least 360"),
        (
            {"chat_template": "missing.jinja"},
            "chat_template: 'missing.jinja' is not Jinja, nor a readable file",
        ),
        ({"version": 5, "novelty": 1}, "version 5 is newer"),
    ],
)
def test_a_mistake_is_named_in_one_line(settings, message):
    with pytest.raises(ValueError, match=message) as mistake:
        TrainingConfig.from_dict(settings)
    assert "\n" not in str(mistake.value)


@pytest.mark.parametrize("content", [b"", b"- a list", b"a: [", b"seed: \xff", b"1: 2"])
def test_a_damaged_recipe_is_named(content, tmp_path):
    (tmp_path / "recipe.yaml").write_bytes(content)
    with pytest.raises(ValueError, match=r"recipe\.yaml: "):
        TrainingConfig.from_file(tmp_path / "recipe.yaml")


@pytest.mark.parametrize(
    "settings",
    [
        {"superwords_after": 999, "max_token_words": None},
        {"parity": PARITY, "parity_after": 9},
        {"chat_template": "{{ messages }}\n"},
        {"reserved_tokens": 1},
        {"added_tokens": ["<a>"]},
    ],
)
def test_a_recipe_is_written_in_todays_format_without_the_features_that_are_off(settings):
    plain, config = TrainingConfig(pattern="gpt2"), TrainingConfig(version=1, **settings)
    assert (plain.version, config.version) == (4, 4)
    assert settings.keys().isdisjoint(plain.to_dict())
    assert TrainingConfig.from_yaml(config.to_yaml()) == config
    switch = next(iter(settings))
    assert config.replace(**{switch: getattr(plain, switch)}) == plain


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({}, "qwen35"),
        ({"version": 3}, "qwen35"),
        ({"split_digits": "individual"}, "qwen35"),
        ({"version": 1}, "gpt2"),
        ({"version": 2, "reserved_tokens": 1}, "gpt2"),
        ({"version": 1, "pattern": "o200k"}, "o200k"),
        ({"add_prefix_space": True}, "gpt2"),
        ({"split_digits": "contiguous"}, "gpt2"),
    ],
    ids=str,
)
def test_the_pattern_of_a_recipe_that_leaves_it_out(settings, pattern):
    config = TrainingConfig(**settings)
    assert config.pattern == config.replace(seed=1).pattern == pattern
    assert TrainingConfig.from_yaml(config.to_yaml()) == config
    assert TrainingConfig().replace(seed=1).replace(**settings).pattern == pattern


def test_a_change_of_algorithm_does_not_bring_the_old_default_back():
    assert TrainingConfig(algorithm="unigram").replace(algorithm="bpe").pattern == "qwen35"


def test_only_an_old_recipe_reads_quotes_in_tsv_as_enclosing():
    old = TrainingConfig(version=1, algorithm="unigram", data="a.tsv", held_out=[{"path": "b.tsv"}])
    assert old.data[0].quoting and old.held_out[0].quoting
    new = TrainingConfig(algorithm="unigram", data="a.tsv")
    assert TrainingConfig.from_yaml(new.to_yaml()).data[0].quoting is None


def test_counting_key_ignores_what_only_the_learner_reads():
    config = TrainingConfig()
    assert config.counting_key() == config.replace(vocab_size=999, min_piece_frequency=3).counting_key()
    assert config.counting_key() != config.replace(pattern="cl100k").counting_key()


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_backends_share_a_counting_key_exactly_if_they_split_alike(algorithm):
    backends = [None, *(name for name, learned in BACKENDS.items() if algorithm in learned)]
    for one, other in combinations([TrainingConfig(algorithm=algorithm, backend=b) for b in backends], 2):
        steps = LEARNERS[algorithm].steps
        assert (one.counting_key() == other.counting_key()) == (steps(one) == steps(other))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_is_what_its_name_says(path):
    config = TrainingConfig.from_file(path)
    assert path.stem.endswith(f"{config.algorithm}-{config.vocab_size // 1000}k")
    assert config.data and config.card.data_license


def test_every_setting_has_a_description():
    assert [name for name, field in TrainingConfig.model_fields.items() if not field.description] == []


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(
    ("settings", "backend"),
    [
        ({"algorithm": "unigram"}, "sentencepiece"),
        ({"algorithm": "wordpiece"}, "tokenizers"),
        ({"algorithm": "wordpiece", "backend": None, "continuing_subword_prefix": "@@"}, "tokenizers"),
        ({"end_of_word_suffix": "</w>"}, "tokenizers"),
        ({"superwords_after": 999}, None),
    ],
    ids=str,
)
def test_a_stored_recipe_keeps_the_trainer_that_made_it(version, settings, backend):
    stored = TrainingConfig(version=version, **settings)
    assert stored.backend == stored.replace(seed=1).backend == backend
    assert TrainingConfig.from_yaml(stored.to_yaml()) == stored
    assert TrainingConfig(version=version, **settings | {"backend": "native"}).backend == "native"
    assert TrainingConfig.from_yaml(TrainingConfig(**settings).to_yaml()).backend is None


def test_a_change_of_algorithm_keeps_the_backend_only_if_it_can():
    stored = TrainingConfig(version=3, algorithm="wordpiece")
    assert stored.replace(algorithm="bpe").backend == "tokenizers"
    assert stored.replace(algorithm="unigram").backend is None


def test_a_repeated_setting_is_refused():
    with pytest.raises(ValueError, match="line 3: data is set twice"):
        TrainingConfig.from_yaml("data: a.txt\nseed: 1\ndata: b.txt\n")
    with pytest.raises(ValueError, match="path is set twice"):
        TrainingConfig.from_json('{"data": {"path": "a.txt", "path": "b.txt"}}')


def test_replacing_the_algorithm_keeps_only_what_was_chosen():
    assert TrainingConfig(seed=3).replace(algorithm="unigram") == TrainingConfig(algorithm="unigram", seed=3)
    bpe = TrainingConfig(algorithm="wordpiece", min_frequency=9).replace(algorithm="bpe")
    assert (bpe.continuing_subword_prefix, bpe.min_frequency, bpe.unk_token) == (None, 9, "[UNK]")
    with pytest.raises(ValueError, match=r"unigram has no use for pattern$"):
        TrainingConfig(pattern="qwen").replace(algorithm="unigram")


def test_replacing_the_special_tokens_drops_the_roles_of_the_old_ones():
    assert TrainingConfig().replace(special_tokens=[]).special_tokens == []
    config = TrainingConfig().replace(special_tokens=["</s>", "<tool>"])
    assert (config.special_tokens, config.eos_token, config.bos_token) == (["</s>", "<tool>"], "</s>", None)
