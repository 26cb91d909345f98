import shutil

import pytest
import tokenizers
from datasets.fingerprint import Hasher

from hf_tokenizers_ext import AhoCorasickTokenizer, RegexBPETokenizer, WordPieceTokenizer, load
from hf_tokenizers_ext.formats import files
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS, pattern_name
from tests.formats.samples import PROSE, TEXTS, ids_of, read_json, train_sentencepiece, write_json
from tests.runtime.fresh_process import run_fresh

pytestmark = pytest.mark.filterwarnings("ignore:.*ids can change:UserWarning")

TEXT_FILES = [
    "bpe/tokenizer.json",
    "wordpiece/tokenizer.json",
    "merges/vocab.json",
    "merges/merges.txt",
    "lines/vocab.txt",
    "ranks/tiny.tiktoken",
    "plamo/tokenizer.jsonl",
]


def edit_json(path, change):
    content = read_json(path)
    change(content)
    write_json(path, content)


@pytest.mark.parametrize(
    ("source", "twin", "kind"),
    [
        ("bpe", "bpe", RegexBPETokenizer),
        ("bpe/tokenizer.json", "bpe", RegexBPETokenizer),
        ("merges", "bpe", RegexBPETokenizer),
        ("merges/merges.txt", "bpe", RegexBPETokenizer),
        ("wordpiece/tokenizer.json", "wordpiece", WordPieceTokenizer),
        ("lines/vocab.txt", "wordpiece", WordPieceTokenizer),
    ],
)
def test_ids_equal_those_of_the_library_that_wrote_the_files(pristine, source, twin, kind):
    tokenizer = load(pristine / source)
    backend = tokenizers.Tokenizer.from_file(str(pristine / twin / "tokenizer.json"))
    texts = [*TEXTS, *PROSE, "a<|endoftext|>b [MASK]"]
    assert type(tokenizer) is kind
    assert tokenizer(texts).input_ids == [encoding.ids for encoding in backend.encode_batch(texts)]
    assert len(tokenizer) == backend.get_vocab_size()


@pytest.mark.parametrize("name", ["bpe", "wordpiece", "merges", "lines", "ranks", "plamo", "sentencepiece"])
def test_what_was_loaded_saves_and_loads_again(samples, tmp_path, name):
    tokenizer = load(samples / name, allow_different_ids=True)
    shutil.rmtree(samples)
    tokenizer.save_pretrained(tmp_path / "saved")
    again = load(tmp_path / "saved")
    assert type(again) is type(tokenizer)
    assert again(TEXTS).data == tokenizer(TEXTS).data
    assert again.special_tokens_map == tokenizer.special_tokens_map


@pytest.mark.parametrize("name", [*TEXT_FILES, "bpe/tokenizer_config.json"])
@pytest.mark.parametrize(
    "resave",
    [
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: content.rstrip(),
        lambda content: content + b"\n\n",
    ],
    ids=["byte-order mark", "CRLF", "no final newline", "blank last lines"],
)
def test_a_file_saved_by_an_editor_reads_like_the_clean_one(samples, name, resave):
    file = samples / name
    clean = load(file.parent)
    file.write_bytes(resave(file.read_bytes()))
    tokenizer = load(file.parent)
    assert tokenizer.special_tokens_map == clean.special_tokens_map
    assert tokenizer.get_vocab() == clean.get_vocab()
    assert ids_of(tokenizer, TEXTS) == ids_of(clean, TEXTS)


@pytest.mark.parametrize("name", TEXT_FILES)
def test_utf16_is_refused_with_the_fix(samples, name):
    file = samples / name
    file.write_bytes(file.read_text(encoding="utf-8").encode("utf-16"))
    with pytest.raises(ValueError, match=f"{file.name}.*UTF-8"):
        load(file)


@pytest.mark.parametrize("name", ["bpe", "saved", "merges", "lines", "ranks", "plamo", "sentencepiece"])
def test_two_loads_have_the_same_fingerprint(pristine, name):
    first, second = (load(pristine / name, allow_different_ids=True) for _ in range(2))
    assert first.name_or_path == str(pristine / name)
    assert Hasher.hash(first) == Hasher.hash(second)


def test_the_last_save_outranks_what_the_folder_held_before(samples):
    load(samples / "bpe").save_pretrained(samples / "plamo")
    assert type(load(samples / "plamo")) is RegexBPETokenizer


def test_attachments_are_loaded(pristine, tmp_path):
    tokenizer = load(pristine / "bpe")
    tokenizer.attachments["README.md"] = "A card."
    tokenizer.save_pretrained(tmp_path)
    assert load(tmp_path).attachments == {"README.md": "A card."}


@pytest.mark.parametrize("name", ["merges/merges.txt", "lines/vocab.txt", "ranks/tiny.tiktoken"])
def test_a_carriage_return_alone_ends_a_line(samples, name):
    file = samples / name
    expected = ids_of(load(file), TEXTS)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r"))
    assert ids_of(load(file), TEXTS) == expected


def test_settings_come_from_the_folder_and_then_from_the_caller(samples):
    tokenizer = load(samples / "bpe/tokenizer.json", model_max_length=7, pad_token="<|endoftext|>")
    assert (tokenizer.model_max_length, tokenizer.eos_token_id, tokenizer.pad_token_id) == (7, 0, 0)
    assert tokenizer.apply_chat_template([{"role": "user", "content": "hi"}], tokenize=False) == "hi!"


def test_a_file_under_another_name_ignores_its_neighbours(samples):
    other = shutil.copy(samples / "wordpiece/tokenizer.json", samples / "bpe/other.JSON")
    tokenizer = load(other)
    assert (type(tokenizer), tokenizer.chat_template) == (WordPieceTokenizer, None)


@pytest.mark.parametrize("name", ["bpe", "plamo", "merges"])
def test_remote_code_is_never_run(samples, name):
    folder = samples / name
    (folder / "tokenization_theirs.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    remote = {"AutoTokenizer": ["tokenization_theirs.TheirTokenizer", None]}
    write_json(folder / "tokenizer_config.json", {"auto_map": remote})
    assert load(folder, trust_remote_code=True, allow_different_ids=True).encode("a")
    assert not (folder / "ran").exists()


def test_a_plamo_folder_keeps_its_bos_and_its_ties(pristine):
    tokenizer = load(pristine / "plamo")
    assert type(tokenizer) is AhoCorasickTokenizer
    assert tokenizer.convert_ids_to_tokens(tokenizer.encode("aaa")) == ["<|plamo:bos|>", "aa", "a"]


def test_a_length_limit_written_with_a_point_truncates(samples):
    write_json(samples / "bpe/tokenizer_config.json", {"model_max_length": 4.0})
    assert len(load(samples / "bpe")(PROSE[5], truncation=True).input_ids) == 4


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_that_equals_a_named_one_gets_its_scanner(samples, name):
    assert pattern_name(load(samples / "ranks", pattern=PATTERNS[name]).model.pattern) == name


@pytest.mark.parametrize(
    ("part", "component", "name"),
    [
        ("normalizer", {"type": "Novel"}, "Novel"),
        ("pre_tokenizer", {"type": "Novel", "replacement": "_"}, "Novel"),
        ("decoder", {"type": "Novel"}, "Novel"),
        ("model", {"type": "Novel", "vocab": {}}, "Novel"),
    ],
)
def test_an_unsupported_component_is_refused_by_name(samples, part, component, name):
    edit_json(samples / "bpe/tokenizer.json", lambda document: document.update({part: component}))
    with pytest.raises(ValueError, match=f"tokenizer.json.*{name}"):
        load(samples / "bpe")


@pytest.mark.parametrize(
    ("options", "name"),
    [({"model_type": "char"}, "CHAR"), ({"model_type": "word", "vocab_size": 300}, "WORD")],
)
def test_other_sentencepiece_models_are_refused_by_name(tmp_path, options, name):
    (tmp_path / "a.model").write_bytes(train_sentencepiece(**options))
    with pytest.raises(ValueError, match=f"a.model.*{name}"):
        load(tmp_path / "a.model")


@pytest.mark.parametrize("name", [name for name in TEXT_FILES if name != "lines/vocab.txt"])
def test_a_cut_last_line_names_file_and_line(samples, name):
    file = samples / name
    file.write_bytes(file.read_bytes().rstrip()[:-2])
    with pytest.raises(ValueError, match=rf"{file.name}.*line \d+"):
        load(file)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("bpe/tokenizer.json", lambda d: d["model"]["vocab"].update(zebra=5), "tokenizer.json.*zebra"),
        ("bpe/tokenizer.json", lambda d: d["model"]["merges"].append(["q", "z"]), "tokenizer.json.*qz"),
        ("wordpiece/tokenizer.json", lambda d: d["model"]["vocab"].update(zebra=5), "tokenizer.json.*zebra"),
        ("merges/vocab.json", lambda vocab: vocab.update(zebra=5), "vocab.json.*zebra"),
        ("merges/vocab.json", lambda vocab: vocab.pop("Ġt"), r"merges.txt, line \d+.*Ġt"),
    ],
)
def test_a_duplicate_id_or_a_missing_merge_result_names_file_and_entry(samples, name, change, message):
    edit_json(samples / name, change)
    with pytest.raises(ValueError, match=message):
        load(samples / name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.json", "", "is empty"),
        ("config.json", '{"model_type": "gpt2"}', "not a tokenizer.json"),
        ("notes.txt", "a line of prose\n", "not a BERT vocabulary"),
        ("tokenizer.model", "<html>", "not a sentencepiece model"),
        ("weights.bin", "\0", "unknown format"),
    ],
)
def test_a_file_that_is_no_vocabulary_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        load(tmp_path / name)


def test_a_missing_source_is_named(samples, tmp_path):
    (samples / "merges/merges.txt").unlink()
    for source, message in [
        (tmp_path / "absent", "absent: no such file"),
        (str(tmp_path / "absent"), "absent: no such file"),
        ("absent.tiktoken", "absent.tiktoken: no such file"),
        (tmp_path, "holds no vocabulary"),
        (samples / "merges", "needs merges.txt"),
        (shutil.copy(samples / "lines/vocab.txt", tmp_path / "my-merges.txt"), "needs my-vocab.json"),
        ("~no-such-user/a.json", "a.json: no such file"),
    ]:
        with pytest.raises(FileNotFoundError, match=message):
            load(source)


def test_options_that_do_not_apply_are_refused(pristine):
    with pytest.raises(ValueError, match="only with tiktoken"):
        load(pristine / "bpe", pattern="cl100k")
    with pytest.raises(ValueError, match="only to a Hub id"):
        load(pristine / "bpe", revision="main")


@pytest.mark.parametrize("name", ["bpe", "ranks/tiny.tiktoken"])
@pytest.mark.parametrize("option", ["token", "local_files_only"])
def test_the_fetch_options_of_from_pretrained_are_not_taken_for_settings(pristine, name, option):
    assert "value" not in load(pristine / name, **{option: "value"}).init_kwargs.values()


def test_a_subfolder_of_a_local_folder(pristine):
    assert load(pristine, subfolder="bpe").get_vocab() == load(pristine / "bpe").get_vocab()


def test_a_tokenizer_json_needs_only_what_transformers_brings(pristine, tmp_path):
    code = f"""
        absent = ["sentencepiece", "google.protobuf", "pyarrow", "datasets", "pydantic", "rich", "tiktoken"]
        absent += ["matplotlib", "jinja2", "typer", "aiohttp"]
        sys.modules.update(dict.fromkeys(absent))
        from transformers import AutoTokenizer
        from hf_tokenizers_ext import load, speed_up
        folder = {str(pristine / "saved")!r}
        stock = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        report([each.encode("The value") for each in (load(folder), speed_up(stock))])
    """
    assert run_fresh(code, tmp_path, keep_package=True) == [load(pristine / "bpe").encode("The value")] * 2


@pytest.mark.parametrize(
    "name", ["bpe/tokenizer_config.json", "merges/merges.txt", "ranks/tiny.tiktoken.json"]
)
def test_a_fault_beside_the_vocabulary_is_blamed_on_its_own_file_alone(samples, name):
    (samples / name).write_text("{")
    with pytest.raises(ValueError) as refusal:
        load((samples / name).parent)
    assert str(refusal.value).startswith(str(samples / name))


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "tokenizer.json").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 2**20)
    with pytest.raises(ValueError, match="over the limit"):
        load(tmp_path)
