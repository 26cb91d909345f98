import dataclasses
import sys

import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2 as schema
from transformers import AddedToken

from hf_tokenizers_ext import AhoCorasickTokenizer, load
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from hf_tokenizers_ext.formats.comparison import Counterpart, compare
from tests.formats.samples import PROSE, TEXTS, ids_of, train_sentencepiece

pytestmark = pytest.mark.filterwarnings("ignore:.*ids can change:UserWarning")

CONVERTED = {"as_plamo": True, "allow_different_ids": True}


def variant(tokenizer, **changes):
    return tokenizer.with_model(dataclasses.replace(tokenizer.model, **changes))


@pytest.mark.parametrize("name", ["bpe", "wordpiece", "merges", "lines", "ranks", "plamo"])
def test_import_checks_and_saves(hftok, pristine, tmp_path, name):
    status, out, error = hftok("import", pristine / name, "--out", tmp_path / "out")
    assert (status, "ids equal" in out) == (0, True), error
    assert load(tmp_path / "out")(TEXTS).data == load(pristine / name)(TEXTS).data


def test_import_takes_a_pattern_special_tokens_and_data(hftok, pristine, tmp_path):
    (tmp_path / "data.txt").write_text("one\ntwo a=b\n")
    options = ["--pattern", "o200k", "--special-token", "a=b=400", "--data", tmp_path / "data.txt"]
    status, out, _ = hftok("import", pristine / "ranks", "--out", tmp_path / "out", *options)
    assert (status, "on all 2 lines" in out) == (0, True)
    tokenizer = load(tmp_path / "out")
    assert (tokenizer.model.pattern, tokenizer.encode("a=b")) == ("o200k", [400])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["import", "ranks", "--special-token", "<s>"], "TOKEN=ID"),
        (["import", "ranks", "--pattern", "("], "pattern"),
        (["import", "ranks", "--column", "text"], "--data"),
        (["import", "absent.json"], "no such file"),
        (["import", "sentencepiece", "--as-plamo"], "--allow-different-ids"),
        (["import", "bpe", "--as-plamo"], "only a sentencepiece model"),
        (["export", "bpe", "--format", "onnx"], "choose from tokenizers"),
        (["export", "bpe", "--format", "plamo"], "only a Unigram"),
        (["export", "wordpiece", "--format", "sentencepiece"], "only a Unigram"),
        (["export", "wordpiece", "--format", "tiktoken"], "only byte-level BPE"),
        (["export", "plamo", "--format", "tokenizers"], "ties"),
        (["export", "plamo", "--format", "sentencepiece"], "ties"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(
    hftok, pristine, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(pristine)
    status, out, error = hftok(*arguments, "--out", tmp_path / "out")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "format", "out"),
    [
        ("bpe", "tokenizers", "new/a.json"),
        ("wordpiece", "tokenizers", "a.json"),
        ("ranks", "tokenizers", "a.json"),
        ("bpe", "tiktoken", "a.tiktoken"),
        ("plamo", "plamo", "folder"),
    ],
)
def test_an_exact_export_loads_back(hftok, pristine, tmp_path, name, format, out):
    command = "export", pristine / name, "--format", format, "--out", tmp_path / out
    assert [hftok(*command)[0] for _ in range(2)] == [0, 2]
    status, printed, _ = hftok(*command, "--overwrite")
    assert (status, "ids equal" in printed) == (0, True)
    original, copy = load(pristine / name), load(tmp_path / out)
    assert copy(TEXTS).input_ids == original(TEXTS).input_ids
    assert copy.get_vocab() == original.get_vocab()


@pytest.mark.parametrize("format", ["tokenizers", "sentencepiece"])
def test_a_unigram_export_reports_the_share_of_lines_that_differ(hftok, pristine, tmp_path, format):
    (tmp_path / "data.txt").write_text("aaa\naa\nThe object 漢字🙂\n<0x41>\n", encoding="utf-8")
    options = ["--format", format, "--data", tmp_path / "data.txt", "--allow-different-ids"]
    status, out, error = hftok("export", pristine / "plamo", "--out", tmp_path / "out", *options)
    assert status == 0
    assert "1 of 4 lines (25.00%), such as 'aaa'" in out
    assert "ties" in error


def test_a_refusal_names_what_differs_even_if_no_checked_line_does(pristine, tmp_path):
    with pytest.raises(ValueError, match=r"nothing was written: ids can change: .*ties.*none of the 1 lines"):
        export_tokenizer(pristine / "plamo", "sentencepiece", tmp_path / "a.model", data=["aa"])


def test_unigram_exports_keep_ids_templates_and_text(pristine, tmp_path):
    tokenizer = load(pristine / "plamo", add_eos_token=True)
    tokenizer.add_tokens(["<new>"])
    text = " The object<new> 漢字🙂\t"
    for format in ("tokenizers", "sentencepiece", "plamo"):
        comparison = export_tokenizer(
            tokenizer, format, tmp_path / format, data=[text], allow_different_ids=True
        )
        assert comparison.differing == 0

    backend = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizers"))
    assert backend.encode(text, "a").ids == tokenizer.encode(text, "a")
    assert backend.decode(tokenizer.encode(text)) == text
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "sentencepiece"))
    assert processor.encode(text, add_bos=True, add_eos=True) == tokenizer.encode(text)
    assert processor.decode(tokenizer.encode(text)) == text
    assert load(tmp_path / "plamo").encode(text) == tokenizer.encode(text)


def test_a_missing_bos_token_is_not_exported(pristine, tmp_path):
    tokenizer = load(pristine / "plamo", bos_token=None)
    export_tokenizer(tokenizer, "tokenizers", tmp_path / "a.json", allow_different_ids=True)
    backend = tokenizers.Tokenizer.from_file(str(tmp_path / "a.json"))
    assert backend.encode("The").tokens == tokenizer.tokenize("The", add_special_tokens=True) == ["The"]


def test_the_flag_only_tolerates_and_the_conversion_has_its_own(hftok, pristine, tmp_path):
    source, flag = pristine / "sentencepiece", "--allow-different-ids"
    assert load(source, allow_different_ids=True).pipeline.normalizers == load(source).pipeline.normalizers
    assert hftok("import", source, "--out", tmp_path / "same", flag)[0] == 0
    assert ids_of(load(tmp_path / "same"), PROSE) == ids_of(load(source), PROSE)
    assert hftok("export", source, "--format", "plamo", "--out", tmp_path / "plamo", flag)[0] == 2
    command = "import", source, "--out", tmp_path / "plamo", "--as-plamo"
    assert [hftok(*command)[0], hftok(*command, flag)[0]] == [2, 0]
    assert type(load(tmp_path / "plamo")) is AhoCorasickTokenizer


def test_rows_that_sentencepiece_forbids_keep_their_ids(pristine, tmp_path):
    model = load(pristine / "plamo").model
    model = dataclasses.replace(
        model,
        pieces=[*model.pieces, "The", "\0", "▁", "z"],
        scores=[*model.scores, -1.0, -1.0, -1.0, -1.0],
        kinds=[*model.kinds, *["NORMAL"] * 4],
    )
    tokenizer = AhoCorasickTokenizer(model=model, unk_token=None)
    comparison = export_tokenizer(
        tokenizer, "sentencepiece", tmp_path / "a.model", data=["The ▁z"], allow_different_ids=True
    )
    assert comparison.differing == 0
    assert ids_of(load(tmp_path / "a.model", **CONVERTED), ["The ▁z"]) == ids_of(tokenizer, ["The ▁z"])


def test_a_sentencepiece_import_names_each_rule_it_leaves_behind(tmp_path):
    (tmp_path / "a.model").write_bytes(train_sentencepiece())
    with pytest.warns(UserWarning, match=r"nmt_nfkc.*adds a space.*extra white space.*ties"):
        load(tmp_path / "a.model", **CONVERTED)
    comparison = import_tokenizer(tmp_path / "a.model", tmp_path / "out", data=["the"], **CONVERTED)
    assert (comparison.lines, comparison.differing, comparison.example) == (1, 1, "the")


def test_a_sentencepiece_import_matches_once_the_space_is_added(samples):
    file = samples / "sentencepiece/tokenizer.model"
    proto = schema.ModelProto.FromString(file.read_bytes())
    next(entry for entry in proto.pieces if entry.piece == "▁the").type = "UNUSED"
    file.write_bytes(proto.SerializeToString())
    tokenizer, processor = (
        load(file, **CONVERTED),
        sentencepiece.SentencePieceProcessor(str(file)),
    )
    texts = ["The value of the object<sep>is 漢字", "Some objects contain references"]
    assert ids_of(tokenizer, [f" {text}" for text in texts]) == processor.encode(texts)
    assert (tokenizer.unk_token_id, tokenizer.bos_token_id, tokenizer.eos_token_id) == (0, 1, 2)
    assert (len(tokenizer), tokenizer.pad_token) == (len(processor), None)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"normalizer": "nfkc"}, "NFKC"),
        ({"add_prefix_space": True}, "prefix space"),
        ({"split_digits": "individual"}, "digits"),
        ({"merges": []}, "order of the ids"),
        ({"pattern": r"\w+"}, "ids differ"),  # tiktoken drops what a pattern skips
    ],
)
def test_what_tiktoken_cannot_follow_needs_the_flag(pristine, tmp_path, changes, reason):
    tokenizer = variant(load(pristine / "bpe"), **changes)
    with pytest.raises(ValueError, match=f"{reason}.*--allow-different-ids"):
        export_tokenizer(tokenizer, "tiktoken", tmp_path / "a.tiktoken")
    assert not list(tmp_path.iterdir())
    export_tokenizer(tokenizer, "tiktoken", tmp_path / "a.tiktoken", allow_different_ids=True)
    assert (tmp_path / "a.tiktoken").exists()


@pytest.mark.parametrize(
    "pattern",
    [r"\w*|\W", r"(?=a)|.", r"(?|(a)|(b))|\X"],
    ids=["matches nothing", "matches nothing before a letter", "syntax of regex alone"],
)
def test_a_pattern_that_tiktoken_cannot_run_is_refused(pristine, tmp_path, pattern):
    tokenizer = variant(load(pristine / "bpe"), pattern=pattern)
    with pytest.raises(ValueError, match="tiktoken cannot"):
        export_tokenizer(tokenizer, "tiktoken", tmp_path / "a.tiktoken", allow_different_ids=True)


def test_added_token_flags_survive_in_tokenizer_json_but_not_in_tiktoken(pristine, tmp_path):
    tokenizer = load(pristine / "bpe")
    tokenizer.add_tokens([AddedToken("<mask>", lstrip=True), AddedToken("ob", single_word=True)])
    export_tokenizer(tokenizer, "tokenizers", tmp_path / "a.json")
    texts = ["a  <mask> ob object"]
    assert ids_of(load(tmp_path / "a.json"), texts) == ids_of(tokenizer, texts)
    with pytest.raises(ValueError, match="lstrip"):
        export_tokenizer(tokenizer, "tiktoken", tmp_path / "a.tiktoken")


def test_dropout_is_exported_but_off_during_the_check(pristine, tmp_path):
    tokenizer = variant(load(pristine / "bpe"), dropout=0.5)
    assert export_tokenizer(tokenizer, "tokenizers", tmp_path / "a.json", data=PROSE).differing == 0
    assert load(tmp_path / "a.json").model.dropout == 0.5


def test_the_check_counts_every_line_that_differs(pristine):
    tokenizer = load(pristine / "bpe")

    def upper_case_first(texts):
        return ids_of(tokenizer, [text.upper() for text in texts])

    other = Counterpart("shouting", lambda: upper_case_first)
    comparison = compare(tokenizer, other, [["A", "long"], ["b", "C", "D"]])
    assert (comparison.lines, comparison.differing, comparison.example) == (5, 2, "b")
    with pytest.raises(ValueError, match="no text"):
        compare(tokenizer, other, [])


def test_a_users_other_files_are_left_alone(pristine, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text("mine")
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        export_tokenizer(load(pristine / "plamo"), "plamo", tmp_path)
    with pytest.raises(ValueError, match="not a file"):
        export_tokenizer(load(pristine / "bpe"), "tokenizers", tmp_path)
    with pytest.raises(ValueError, match="not a folder"):
        import_tokenizer(pristine / "bpe", tmp_path / "model.safetensors")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


@pytest.mark.parametrize("source", ["absent.json", "wordpiece", "bpe"])
def test_an_import_replaces_nothing_unless_told_to(hftok, samples, monkeypatch, source):
    monkeypatch.chdir(samples)
    before = {path: path.read_bytes() for path in (samples / "bpe").iterdir()}
    status, _, error = hftok("import", source, "--out", "bpe")
    assert (status, "--overwrite" in error) == (2, True)
    assert {path: path.read_bytes() for path in (samples / "bpe").iterdir()} == before
    assert hftok("import", source, "--out", "bpe", "--overwrite")[0] == 2 * (source == "absent.json")


def test_an_upgrade_in_place_loses_nothing(hftok, samples):
    tokenizer, folder = load(samples / "bpe"), samples / "bpe"
    tokenizer.attachments = {"training_config.yaml": "vocab_size: 330", "README.md": "# Card"}
    tokenizer.save_pretrained(folder)
    for name in "README.md", "config.json", "merges.txt":
        (folder / name).write_text("{}")
    before = {path: path.read_bytes() for path in folder.iterdir() if path.name != "tokenizer_config.json"}
    assert hftok("import", folder, "--out", folder)[0] == 0
    assert {path: path.read_bytes() for path in before} == before


def test_an_export_minds_every_file_that_it_writes(samples):
    (rules := samples / "a.tiktoken.json").write_text("mine")
    with pytest.raises(FileExistsError, match=rules.name):
        export_tokenizer(samples / "bpe", "tiktoken", samples / "a.tiktoken")
    export_tokenizer(samples / "plamo", "plamo", samples / "saved", overwrite=True)
    assert {path.name for path in (samples / "saved").iterdir()} == {
        "tokenizer.jsonl",
        "tokenizer_config.json",
    }


def test_without_tiktoken_ranks_load_but_cannot_be_checked(pristine, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    assert load(pristine / "ranks").encode("<e>") == [270]
    with pytest.raises(ValueError, match="pip install tiktoken"):
        import_tokenizer(pristine / "ranks", tmp_path)
