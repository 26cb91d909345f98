"""Saving: what comes back, and what else in the folder is left alone."""

import json
import os
import shutil
from pathlib import Path

import pytest
from tokenizers import AddedToken
from transformers import AutoTokenizer

from hf_tokenizers_ext import AhoCorasickTokenizer, RegexBPETokenizer, load
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny, wordpiece_backend
from tests.versions import UNNAMED_TOKENS


@pytest.fixture(params=KINDS)
def tokenizer(request):
    return tiny(request.param)


def reloaded(tokenizer, folder, **options):
    tokenizer.save_pretrained(folder)
    return type(tokenizer).from_pretrained(folder, **options)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_section(folder, **changes):
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_bytes())
    config["hftok"].update(changes)
    path.write_text(json.dumps(config))


def test_a_second_save_is_identical_and_has_one_bos(tokenizer, tmp_path):
    tokenizer.add_tokens([AddedToken("<tool>", lstrip=True, single_word=True)])
    tokenizer.add_special_tokens({UNNAMED_TOKENS: ["<a>", "<b>"]})
    tokenizer.chat_template = {"default": "{{ 1 }}", "tool_use": "{{ 2 }}"}
    tokenizer.attachments["README.md"] = "# Card\n"
    tokenizer.padding_side, tokenizer.split_special_tokens = "left", True
    second = reloaded(reloaded(tokenizer, tmp_path / "first"), tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    for name in (
        "added_tokens_decoder",
        "all_special_tokens",
        "chat_template",
        "attachments",
        "padding_side",
    ):
        assert getattr(second, name) == getattr(tokenizer, name)

    encoded = second("the <tool> dog <a>", return_special_tokens_mask=True)
    assert encoded.input_ids == tokenizer.encode("the <tool> dog <a>")
    assert encoded.input_ids.count(tokenizer.encode("")[0]) == 1
    assert len(encoded.special_tokens_mask) == len(encoded.input_ids)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_bos_and_eos_can_be_changed_at_any_point(kind, tmp_path):
    tokenizer = reloaded(tiny(kind), tmp_path, add_bos_token=False, add_eos_token=True)
    assert reloaded(tokenizer, tmp_path).tokenize("a", add_special_tokens=True) == ["a", "</s>"]
    tokenizer.add_bos_token = True
    assert reloaded(tokenizer, tmp_path).tokenize("a", add_special_tokens=True) == ["<s>", "a", "</s>"]


def test_a_model_limit_bakes_in_no_truncation_or_padding(tokenizer, tmp_path):
    tokenizer.model_max_length = 8
    tokenizer(LINES, truncation=True, padding="max_length")
    again = reloaded(tokenizer, tmp_path)
    assert again.model_max_length == 8 < len(again.encode(LINES[0]))
    for path in tmp_path.glob("tokenizer.json"):
        assert [json.loads(path.read_bytes())[key] for key in ("truncation", "padding")] == [None, None]


def test_saving_needs_none_of_the_original_files(tokenizer, tmp_path):
    loaded = reloaded(tokenizer, tmp_path / "gone")
    shutil.rmtree(tmp_path / "gone")
    assert reloaded(loaded, tmp_path / "new")(LINES).input_ids == tokenizer(LINES).input_ids
    assert str(tmp_path).encode() not in (tmp_path / "new" / "tokenizer_config.json").read_bytes()


def test_a_newer_format_is_refused(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    edit_section(tmp_path, format_version=3)
    with pytest.raises(ValueError, match="format version 3"):
        type(tokenizer).from_pretrained(tmp_path)


def test_a_models_own_files_are_left_alone(tokenizer, tmp_path):
    theirs = {Path("config.json"): b"{}", Path("README.md"): b"# My model", Path("modeling_mine.py"): b"pass"}
    for name, data in theirs.items():
        (tmp_path / name).write_bytes(data)
    tokenizer.attachments["README.md"] = "# Card"
    with pytest.warns(UserWarning, match=r"kept the README\.md"):
        assert reloaded(tokenizer, tmp_path).attachments == {}
    assert theirs.items() <= contents(tmp_path).items()


def test_our_card_is_replaced_until_someone_edits_it(tmp_path):
    tokenizer, card = tiny("bpe"), tmp_path / "README.md"
    for text in ("# One", "# Two"):
        tokenizer.attachments[card.name] = text
        tokenizer.save_pretrained(tmp_path)
        assert card.read_text() == text
    card.write_text("# Two, improved")
    with pytest.warns(UserWarning, match="kept"):
        tokenizer.save_pretrained(tmp_path)
    tiny("bpe").save_pretrained(tmp_path)
    assert card.read_text() == "# Two, improved"


def test_nothing_of_an_earlier_tokenizer_lingers(tmp_path):
    earlier = tiny("bpe", chat_template="{{ 1 }}")
    earlier.attachments["id_map.json"] = "{}"
    earlier.save_pretrained(tmp_path / "reused")
    for name in ("reused", "fresh"):
        tiny("unigram").save_pretrained(tmp_path / name)
    assert contents(tmp_path / "reused") == contents(tmp_path / "fresh")


STOCK_FILES = {
    "tokenizer_config.json": '{"tokenizer_class": "GPT2Tokenizer"}',
    "special_tokens_map.json": '{"mask_token": "<old>"}',
    "added_tokens.json": '{"<old>": 9000}',
    "chat_template.jinja": "{{ 1 }}",
    "additional_chat_templates/tool_use.jinja": "{{ 2 }}",
    **dict.fromkeys(["tokenizer.json", "tokenizer.jsonl", "vocab.json", "merges.txt", "tekken.json"], "{}"),
    **dict.fromkeys(["vocab.txt", "tokenizer.model", "tokenizer.model.v3", "spiece.model"], "old"),
}


def test_nothing_of_another_librarys_tokenizer_lingers(tokenizer, tmp_path):
    (tmp_path / "reused/additional_chat_templates").mkdir(parents=True)
    for name, text in STOCK_FILES.items():
        (tmp_path / "reused" / name).write_text(text)
    for name in ("reused", "fresh"):
        tokenizer.save_pretrained(tmp_path / name)
    assert contents(tmp_path / "reused") == contents(tmp_path / "fresh")


def test_an_edited_chat_template_does_not_pass_to_the_next_tokenizer(tmp_path):
    tiny("bpe", chat_template="{{ 1 }}").save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ 2 }}")
    assert reloaded(tiny("wordpiece"), tmp_path).chat_template is None


def test_other_files_of_the_same_vocabulary_stay(tmp_path):
    backend = wordpiece_backend()
    (source,) = backend.model.save(str(tmp_path))
    tokenizer = load(source)
    tokenizer.save_pretrained(tmp_path)
    backend.save(str(tmp_path / "tokenizer.json"))
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(tmp_path)
    assert Path(source).exists()


def test_a_save_that_fails_changes_nothing(tmp_path, monkeypatch):
    tiny("bpe").save_pretrained(tmp_path)
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def full_disk(path, data):
        if b'"tokenizer_class": "AhoCorasickTokenizer"' in data:
            raise OSError("No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        tiny("unigram").save_pretrained(tmp_path)
    assert contents(tmp_path) == before


def test_files_outside_the_folder_are_out_of_reach(tmp_path):
    tokenizer, folder = tiny("bpe"), tmp_path / "saved"
    tokenizer.attachments["notes.txt"] = "notes"
    tokenizer.save_pretrained(folder)
    (tmp_path / "notes.txt").write_text("notes")
    digest = json.loads((folder / "tokenizer_config.json").read_bytes())["hftok"]["attachments"]["notes.txt"]
    edit_section(folder, attachments={"../notes.txt": digest})
    assert reloaded(type(tokenizer).from_pretrained(folder), folder).attachments == {}
    assert (tmp_path / "notes.txt").exists()
    for name in ("../notes.txt", "tokenizer.json"):
        tokenizer.attachments = {name: "other"}
        with pytest.raises(ValueError, match="cannot be called"):
            tokenizer.save_pretrained(folder)


def test_a_table_that_was_cut_at_a_line_end_is_refused(tmp_path):
    tiny("unigram").save_pretrained(tmp_path)
    table = tmp_path / "tokenizer.jsonl"
    table.write_bytes(b"".join(table.read_bytes().splitlines(keepends=True)[:-3]))
    for loader in load, AhoCorasickTokenizer.from_pretrained:
        with pytest.raises(ValueError, match="cut short"):
            loader(tmp_path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("replaced", range(1, 5))
def test_a_save_that_was_killed_is_noticed_and_the_next_one_tidies_up(replaced, tmp_path):
    folder, later = tmp_path / "reused", tiny("wordpiece")
    earlier = tiny("bpe", chat_template="{{ 1 }}")
    earlier.attachments["README.md"], later.attachments["README.md"] = "# Earlier", "# Later"
    earlier.save_pretrained(folder)
    if not (child := os.fork()):
        moves = iter([os.replace] * replaced)
        os.replace = lambda *paths: next(moves, lambda *_: os._exit(9))(*paths)
        later.save_pretrained(folder)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9 and list(folder.glob(".hftok-*"))
    for loader in load, type(later).from_pretrained:
        with pytest.raises(ValueError, match="was interrupted"):
            loader(folder)
    with pytest.raises(ValueError, match="Expecting value"):
        AutoTokenizer.from_pretrained(folder)
    for each in folder, tmp_path / "fresh":
        later.save_pretrained(each)
    assert contents(folder) == contents(tmp_path / "fresh") and not list(folder.glob(".hftok-*"))


def test_tidying_up_spares_a_folder_of_the_users(tmp_path):
    (tmp_path / ".hftok-my_notes").mkdir()
    (tmp_path / ".hftok-my_notes/plan.txt").write_text("mine")
    tiny("bpe").save_pretrained(tmp_path)
    assert (tmp_path / ".hftok-my_notes/plan.txt").exists()


def test_an_unknown_keyword_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"ignores remote_cod$"):
        tiny("bpe").save_pretrained(tmp_path, remote_cod=False)


@pytest.mark.parametrize("legacy_files", [False, True])
def test_a_load_parses_the_table_once(legacy_files, tmp_path, monkeypatch):
    tiny("bpe").save_pretrained(tmp_path)
    if legacy_files:
        (tmp_path / "tokenizer_config.json").write_text("{}")
        (tmp_path / "added_tokens.json").write_text('{"<unk>": 0}')
    parsed, decode = [], json.JSONDecoder.decode
    monkeypatch.setattr(
        json.JSONDecoder, "decode", lambda self, text: parsed.append(text) or decode(self, text)
    )
    for loader in (load, RegexBPETokenizer.from_pretrained)[: 2 - legacy_files]:
        parsed.clear()
        loader(tmp_path)
        assert sum('"merges"' in text for text in parsed) == 1
