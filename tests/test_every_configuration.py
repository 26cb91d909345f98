"""Round trips and reloads, for tokenizers drawn from the space of training settings."""

import pickle
import random
import unicodedata
from collections import ChainMap

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_tokenizers_ext import TrainingConfig, load
from hf_tokenizers_ext.spaces import Choice, Product, Union, config_hash
from hf_tokenizers_ext.training import count_pieces, train_from_counts


def is_valid(chosen):
    try:
        TrainingConfig.from_dict(chosen)
    except ValueError:
        return False
    return True


FLAG = Choice(False, True)
LIMITS = Product(max_token_length=Choice(None, 3), model_max_length=Choice(None, 512))
FRAMING = Product(
    special_tokens=Choice(["<unk>", "<s>", "</s>", "<pad>"], ["</s>", "<s>", "<s>x", "<|終|>"], []),
    add_bos_token=FLAG,
    add_eos_token=FLAG,
).where(is_valid)
SPLITTING = Product(
    pattern=Choice("gpt2", "cl100k", "qwen", "qwen35", "o200k", r"(\p{L})+|\d{1,2}"),
    add_prefix_space=FLAG,
    split_digits=Choice(None, "individual", "contiguous"),
).where(is_valid)
LEARNING = Product(
    normalizer=Choice(None, "nfc", "nfkc"), backend=Choice("native", "tokenizers"), dropout=Choice(0.0, 0.2)
)
UNIGRAM = Product(span_words=FLAG, limit_alphabet=Choice(None, 20))
WORDPIECE = Product(
    lowercase=FLAG,
    strip_accents=FLAG,
    continuing_subword_prefix=Choice("##", "@@"),
    special_tokens=Choice(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], ["[UNK]"]),
)
GROUPS = {
    "bpe": {"splitting": SPLITTING, "learning": LEARNING, "framing": FRAMING, "limits": LIMITS},
    "unigram": {"learning": UNIGRAM, "framing": FRAMING, "limits": LIMITS},
    "wordpiece": {"learning": WORDPIECE, "limits": LIMITS},
}
SPACE = Union(*(Product(algorithm=Choice(name), **groups) for name, groups in GROUPS.items()))
EXTRA_DRAWS = 3


def flat(point):
    groups = (point[group] for group in GROUPS[point["algorithm"]])
    return {"algorithm": point["algorithm"], **ChainMap(*groups)}


def canonical(algorithm):
    """The algorithm at its plainest, and then at enough other points to show each value of each setting."""
    space = SPACE.having(algorithm=algorithm)
    points = [space[0]]
    for field, value in (item for group in GROUPS[algorithm].values() for it in group for item in it.items()):
        if all(flat(point)[field] != value for point in points):
            points += space.having(**{field: value}).sample(1, seed=len(points))
    return points


CANONICAL = [point for algorithm in GROUPS for point in canonical(algorithm)]
SAMPLE = [flat(point) for point in SPACE.sample(len(CANONICAL) + EXTRA_DRAWS, including=CANONICAL)]

WORDS = [
    "The", "the", "cat's", "I'LL", "naïve", "Café", "cafe\u0301", "ﬁne", "ガス", "カス", "漢字", "हिन्दी",
    "Привет", "7", "2024", "3.14", "①", "🙂", "(x)", "a_b", "...", " ", "\t", "\r\n",
]  # fmt: skip
TEXTS = [
    "",
    " ",
    " ".join(WORDS),
    "  two  spaces \n\n\tand a tab ",
    "left</s>right<s>x<s> [UNK] <|終|>",
    "<0x41> <0x ▁ Ġ ##ing @@ing \x00\x1f\x85\u2028\ufeff\ufffd",
    "unseen: ไทย 👩‍👩‍👧 \U0010ffff",
    "a" * 300 + "1" * 50 + " " * 70,
]


@pytest.fixture(
    scope="module", params=SAMPLE, ids=lambda chosen: f"{chosen['algorithm']}-{config_hash(chosen):016x}"
)
def trained(request):
    generator = random.Random(0)
    corpus = [
        " ".join("".join(generator.choices(WORDS, k=generator.randint(1, 2))) for _ in range(8))
        for _ in range(200)
    ]
    config = TrainingConfig(vocab_size=330, seed=1, show_progress=False, **request.param)
    return config, train_from_counts(config, count_pieces(config, corpus))


pytestmark = pytest.mark.filterwarnings("ignore:the corpus fills only")


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(WORDS) | st.text(st.characters(max_codepoint=0x24F), max_size=4)).map("".join)
)
@example("".join(TEXTS))
def test_text_round_trips(trained, text):
    config, tokenizer = trained
    ids = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
    if config.algorithm == "wordpiece":  # WordPiece loses spacing and unknown words, but only the first time.
        again = tokenizer.encode(tokenizer.decode(ids), add_special_tokens=False)
        assert again == ids
        return
    expected = unicodedata.normalize(config.normalizer.upper(), text) if config.normalizer else text
    if config.add_prefix_space and expected and not expected.startswith(" "):
        expected = f" {expected}"
    assert tokenizer.decode(ids) == expected


def test_each_text_is_framed_once(trained):
    config, tokenizer = trained
    before = [config.bos_token] * config.add_bos_token + [config.cls_token] * bool(config.cls_token)
    after = [config.eos_token] * config.add_eos_token + [config.sep_token] * bool(config.sep_token)
    encoding = tokenizer("7", return_special_tokens_mask=True)
    bare = tokenizer.convert_ids_to_tokens(
        encoding.input_ids[len(before) : len(encoding.input_ids) - len(after)]
    )
    assert "".join(bare).removeprefix("Ġ") in ("7", "<0x37>")
    assert tokenizer.convert_ids_to_tokens(encoding.input_ids) == [*before, *bare, *after]
    assert encoding.special_tokens_mask == [1] * len(before) + [0] * len(bare) + [1] * len(after)


def behaviour(tokenizer, with_ids=True):
    """What a user can see. With dropout, ids are comparable only between our own fresh tokenizers."""
    fields = {"return_offsets_mapping": True, "return_special_tokens_mask": True, "verbose": False}
    seen = [tokenizer.get_vocab(), tokenizer.special_tokens_map, tokenizer.model_max_length]
    if with_ids:
        seen += [dict(tokenizer(TEXTS, **fields)), dict(tokenizer(TEXTS, TEXTS[::-1], **fields))]
    return seen


def test_every_way_of_reloading_gives_the_same_tokenizer(trained, tmp_path):
    config, tokenizer = trained
    tokenizer.save_pretrained(tmp_path / "first")
    type(tokenizer).from_pretrained(tmp_path / "first").save_pretrained(folder := tmp_path / "second")
    assert TrainingConfig.from_file(folder / "training_config.yaml") == config.replace(
        vocab_size=len(tokenizer)
    )

    expected = behaviour(tokenizer.with_model(tokenizer.model) if config.dropout else tokenizer)
    assert behaviour(load(folder)) == expected
    assert behaviour(AutoTokenizer.from_pretrained(folder, trust_remote_code=True)) == expected
    assert behaviour(pickle.loads(pickle.dumps(tokenizer))) == expected
    if config.algorithm != "unigram":
        stock = behaviour(AutoTokenizer.from_pretrained(folder, trust_remote_code=False), not config.dropout)
        assert stock == expected[: len(stock)]
