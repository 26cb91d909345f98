"""Saved folders in processes that do not have the package, on both versions of transformers."""

import json
import shutil
from pathlib import Path

import pytest

import hf_tokenizers_ext
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny
from tests.versions import ON_TRANSFORMERS_4

CHAT = "{% for m in messages %}<a>{% generation %}{{ m.content }}{% endgeneration %}<b>{% endfor %}"
DESCRIBE = f"""
def describe(tokenizer):
    options = dict(truncation=True, max_length=24, stride=2, padding=True, return_overflowing_tokens=True)
    rich = tokenizer({LINES[:3]!r}, ["the <a> dog <image>"] * 3, return_offsets_mapping=True, **options)
    chat = [dict(role="assistant", content="the dog")]
    masks = tokenizer.apply_chat_template(chat, return_dict=True, return_assistant_tokens_mask=True)
    return json.loads(json.dumps([
        dict(tokenizer({LINES!r})), dict(tokenizer("the dog")), dict(rich), rich.word_ids(1), dict(masks),
        tokenizer.batch_decode(rich.input_ids, skip_special_tokens=True), tokenizer.encode("a", "b"),
        sorted(tokenizer.all_special_tokens), tokenizer.image_token_id, tokenizer.pad_token_id,
        len(tokenizer), tokenizer.model_max_length, tokenizer.padding_side,
    ]))
"""
RELOAD = f"""{DESCRIBE}
import transformers
from transformers import AutoTokenizer
found = dict(version=transformers.__version__)
for kind in {KINDS!r}:
    first = AutoTokenizer.from_pretrained(f"first/{{kind}}", trust_remote_code=True)
    first.save_pretrained(f"second/{{kind}}_again")
    for folder in (f"first/{{kind}}", f"second/{{kind}}_again"):
        for trust in (True, False)[: 1 if kind == "unigram" else 2]:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
            found[f"{{folder}} {{trust}}"] = type(tokenizer).__name__, describe(tokenizer)
try:
    chat = first.apply_chat_template([dict(content="<b>")], sanitize_control_tokens=True)
    found["sanitized"] = chat.input_ids.count(first.convert_tokens_to_ids("<b>"))
except ValueError as error:
    found["sanitized"] = str(error)
report(found)
"""


def describe(tokenizer):
    namespace = {"json": json}
    exec(DESCRIBE, namespace)
    return namespace["describe"](tokenizer)


@pytest.mark.parametrize("version", ["installed", "4.57"])
def test_both_loaders_give_the_same_tokenizer_for_two_generations(version, tmp_path):
    environment = {}
    if version == "4.57":
        environment["PYTHONPATH"] = folder_from("HFTOK_TRANSFORMERS_4", "transformers 4.57.6")
    settings = {"extra_special_tokens": ["<a>", "<b>"], "image_token": "<image>", "chat_template": CHAT}
    if ON_TRANSFORMERS_4:  # its spelling of the same
        settings = {"additional_special_tokens": ["<a>", "<b>"], "chat_template": CHAT}
        settings["extra_special_tokens"] = {"image_token": "<image>"}
    settings |= {"model_max_length": 2048, "padding_side": "left"}
    originals = {kind: tiny(kind, add_prefix_space=kind == "bpe" or None, **settings) for kind in KINDS}
    for kind, tokenizer in originals.items():
        tokenizer.save_pretrained(tmp_path / "first" / kind)
    (tmp_path / "first" / "bpe" / "config.json").write_text('{"model_type": "llama"}')

    found = run_fresh(RELOAD, tmp_path, **environment)
    assert version == "installed" or found["version"].startswith(version)
    assert "has no sanitize" in found["sanitized"] if found["version"] < "5" else found["sanitized"] == 1
    for kind, original in originals.items():
        expected = describe(original)
        for folder in (f"first/{kind}", f"second/{kind}_again"):
            assert found[f"{folder} True"] == [type(original).__name__, expected]
            if kind != "unigram":
                name, description = found[f"{folder} False"]
                assert name in ("PreTrainedTokenizerFast", "TokenizersBackend")
                assert description == expected
        assert describe(type(original).from_pretrained(tmp_path / "second" / f"{kind}_again")) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_keyword_that_transformers_adds_later_does_no_harm(kind):
    tokenizer = tiny(kind)
    ids = tokenizer.encode("the dog")
    assert tokenizer._encode_plus("the dog", some_new_option=1).input_ids == ids
    assert tokenizer.decode(ids, True, some_new_option=1) == "the dog"


def test_an_install_that_cannot_be_written_to_works_without_a_home(tmp_path):
    package = tmp_path / "hf_tokenizers_ext"
    shutil.copytree(
        Path(hf_tokenizers_ext.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # Permissions do not stop root, but nobody can make a folder where a file is.
    for blocked in [
        tmp_path / "home",
        *(path.with_name("__pycache__") for path in package.rglob("__init__.py")),
    ]:
        blocked.touch()
    tokenizer = tiny("wordpiece")
    tokenizer.save_pretrained(tmp_path / "saved")
    before = set(tmp_path.rglob("*"))
    code = """
        import hf_tokenizers_ext
        tokenizer = hf_tokenizers_ext.WordPieceTokenizer.from_pretrained("saved")
        report([hf_tokenizers_ext.__file__, tokenizer.encode("the dog")])
    """
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "HF_HOME"), str(tmp_path / "home"))
    origin, ids = run_fresh(code, tmp_path, keep_package=True, **homes)
    assert (Path(origin).parent, ids) == (package, tokenizer.encode("the dog"))
    assert set(tmp_path.rglob("*")) == before
