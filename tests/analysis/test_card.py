import re

import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.analysis import CardDetails, model_card
from tests.analysis import small_tokenizers as small


def parse(card):
    return MarkdownIt("commonmark").enable("table").parse(ModelCard(card).text)


def code_block(card, language):
    (block,) = [token.content for token in parse(card) if token.type == "fence" and token.info == language]
    return block


def test_the_card_states_what_it_was_given():
    details = CardDetails(
        title="Tiny", data="Two\nlines", data_license="CC0", license="mit", language=["no"], datasets=["a/b"]
    )
    card = model_card(
        small.our_bpe(), {"seed": 7}, details=details, trained_on=(1, 2048), held_out=["abc ab"]
    )
    assert ModelCard(card).data.to_dict() == {
        "library_name": "transformers",
        "tags": ["tokenizer", "bpe", "hf-tokenizers-ext"],
        "license": "mit",
        "language": ["no"],
        "datasets": ["a/b"],
    }
    for line in [
        "# Tiny",
        "| Text | Two lines |",
        "| License | CC0 |",
        "| Size before any weights or sampling | 1 text, 2,048 bytes |",
        "| text (1 text, 6 bytes) | 2 | 3.00 | 1.00 | 0.00% | 0.00% | 0.8% | 0.124 | 0 |",
        r"| 264 | \<end\> | eos |",
    ]:
        assert line in card.splitlines()
    assert yaml.safe_load(code_block(card, "yaml")) == {"seed": 7}


def test_the_card_invents_nothing():
    card = model_card(small.our_bpe(), {})
    assert "license" not in ModelCard(card).data.to_dict()
    assert "| License | not stated |" in card
    assert "nothing was measured" in card


def test_limits_follow_the_tokenizer():
    assert "came back changed" in model_card(small.our_wordpiece(), {})
    assert "came back changed" not in model_card(small.our_unigram(), {})
    assert "trust_remote_code=True" not in model_card(small.stock_bpe(), {})
    assert "samples its segmentations" in model_card(small.our_bpe(dropout=0.5), {})


def test_users_text_stays_text():
    awkward = small.MARKUP + " | [a](b) `c` *d* {{ 1 + 1 }} &amp; \\"
    config = {"special_tokens": ["\n```\n<b>", small.ESCAPES]}
    details = CardDetails(title=awkward, data=awkward, data_license=awkward, license="a\n---\nb: c")
    card = model_card(small.our_bpe(end=awkward), config, details=details)
    inline = [child for token in parse(card) for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline", "softbreak"}
    assert [child.content for child in inline].count(awkward) == 4
    assert yaml.safe_load(code_block(card, "yaml")) == config
    assert ModelCard(card).data.license == details.license
    assert "\x1b" not in card


def test_private_paths_are_cut_to_their_last_name():
    paths = ["/home/me/a.txt", r"C:\me\b.txt", "https://me:pw@example.org/c.txt?key=1", "../me/d", "org/set"]
    card = model_card(small.our_bpe(), {"data": [{"path": path} for path in paths], "pattern": "/x/"})
    assert yaml.safe_load(code_block(card, "yaml")) == {
        "data": [{"path": name} for name in ["a.txt", "b.txt", "c.txt", "*", "org/set"]],
        "pattern": "/x/",
    }


def test_a_recipe_may_name_one_source_or_none():
    card = model_card(small.our_bpe(), {"data": "/home/me/a.txt", "held_out": None})
    assert yaml.safe_load(code_block(card, "yaml")) == {"data": [{"path": "a.txt"}], "held_out": None}


@pytest.mark.parametrize(("algorithm", "loaders"), [("bpe", 2), ("wordpiece", 2), ("unigram", 1)])
def test_a_trained_folder_loads_as_its_card_says(tmp_path, algorithm, loaders):
    (tmp_path / "held.txt").write_text("the other cat\n")
    config = TrainingConfig(algorithm=algorithm, vocab_size=300, held_out=tmp_path / "held.txt")
    with pytest.warns(UserWarning):  # the vocabulary is smaller than asked
        trained = train(config, ["the cat sat on the other mat"] * 3)
    trained.save_pretrained(tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text(encoding="utf-8")
    ids = trained.encode("the other cat", add_special_tokens=False)
    assert f"| held.txt (1 text, 13 bytes) | {len(ids)} |" in card
    assert str(tmp_path) not in card

    code = code_block(card, "python").replace('"PATH_OR_REPO_ID"', "folder")
    namespace = {"folder": str(tmp_path / "out"), "loaded": []}
    exec(re.sub(r"(?m)^tokenizer = (.*)", r"loaded.append(\1)", code), namespace)
    assert [each.encode("the other cat", add_special_tokens=False) for each in namespace["loaded"]] == [
        ids
    ] * loaders
