"""vocab.json with merges.txt, and vocab.txt."""

import shutil

import pytest
import transformers

from hf_tokenizers_ext import load
from hf_tokenizers_ext.runtime.folder.transformers_versions import USUAL_ROLES
from tests.formats.samples import PROSE, TEXTS, ids_of, write_json

pytestmark = pytest.mark.filterwarnings("ignore:.*ids can change:UserWarning")


@pytest.mark.parametrize(
    ("name", "stock"),
    [("merges", "Qwen2Tokenizer"), ("merges", "RobertaTokenizer"), ("lines", "DistilBertTokenizer")],
)
def test_old_files_take_their_rules_from_the_class_they_name(samples, name, stock):
    folder = samples / name
    roles = dict.fromkeys(USUAL_ROLES, "<|endoftext|>") if name == "merges" else {}
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": stock, **roles})
    tokenizer, expected = load(folder), getattr(transformers, stock).from_pretrained(folder)
    texts = [*TEXTS, "Cre\u0300me 2024"]
    assert tokenizer(texts, texts).data == expected(texts, texts).data
    assert tokenizer.special_tokens_map == expected.special_tokens_map


@pytest.mark.parametrize("name", ["BertJapaneseTokenizer", "TheirOwnTokenizer", "T5Tokenizer", "AutoModel"])
def test_old_files_of_another_class_are_refused_by_name(samples, name):
    write_json(samples / "lines/tokenizer_config.json", {"tokenizer_class": name})
    with pytest.raises(ValueError, match=f"{name} is not supported"):
        load(samples / "lines")


def test_a_bare_vocab_txt_is_cased_if_it_has_capitals(samples):
    file = samples / "lines/vocab.txt"
    assert load(file).tokenize("The") == ["the"]
    file.write_text(file.read_text() + "The\n")
    assert load(file).tokenize("The") == ["The"]
    assert load(file, do_lower_case=True).tokenize("The") == ["the"]


def test_merges_under_a_prefix_find_their_vocabulary(samples):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(samples / "merges" / name, samples / f"my-{name}")
    assert ids_of(load(samples / "my-merges.txt"), TEXTS) == ids_of(load(samples / "merges"), TEXTS)


def test_a_repeated_line_of_vocab_txt_moves_no_id(samples):
    file = samples / "lines/vocab.txt"
    size = len(file.read_text().split())
    file.write_text(file.read_text() + "a\nzebra\n")
    assert ids_of(load(file), ["a zebra"]) == [[size, size + 1]]


def test_merges_cut_into_other_valid_merges_are_noticed(tmp_path):
    write_json(
        tmp_path / "vocab.json", {token: i for i, token in enumerate(["a", "b", "c", "ab", "bc", "abc"])}
    )
    (tmp_path / "merges.txt").write_text("b c\na b\na b")
    with pytest.raises(ValueError, match="line 3: 'a b' is cut short"):
        load(tmp_path)
    (tmp_path / "merges.txt").write_text("")
    with pytest.raises(ValueError, match="holds no merges"):
        load(tmp_path)
    (tmp_path / "merges.txt").write_text("b c\na b\n")
    with pytest.raises(ValueError, match=r"merges\.txt seems cut short.*'abc'"):
        load(tmp_path)


def test_merges_cut_at_any_line_end_are_refused(samples):
    file = samples / "merges/merges.txt"
    lines = file.read_bytes().splitlines(keepends=True)
    for kept in (*range(1, len(lines), 9), len(lines) - 1):
        file.write_bytes(b"".join(lines[:kept]))
        with pytest.raises(ValueError, match=r"merges\.txt.*(cut short|no merges)"):
            load(file)


def test_a_marker_that_no_merge_makes_is_no_sign_of_a_cut(tmp_path):
    write_json(tmp_path / "vocab.json", {token: i for i, token in enumerate([*"<s>", "s>", "<s>", "ss"])})
    write_json(tmp_path / "tokenizer_config.json", {"eos_token": "ss"})
    (tmp_path / "merges.txt").write_text("s >\n")
    assert load(tmp_path).encode("ss") == [5]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_published_merges_are_whole(name):
    assert load(f"hf://{name}/merges.txt").encode(PROSE[5]) == load(name).encode(PROSE[5])
