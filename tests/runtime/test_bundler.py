"""The code in a saved folder: how much there is, and that whatever was saved loads again."""

import ast
import json
import sys
import textwrap
from importlib import import_module, invalidate_caches

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import RegexBPETokenizer
from hf_tokenizers_ext.cli import app
from hf_tokenizers_ext.corpus import encode_corpus
from hf_tokenizers_ext.runtime.folder import bundler
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import KINDS, LINES, bpe_backend, tiny

SUBCLASS = """
from hf_tokenizers_ext import RegexBPETokenizer
{imports}

class Shouting(RegexBPETokenizer):
    def shout(self):
        return {result}
"""


@pytest.fixture
def users_class(tmp_path, monkeypatch):
    """Makes a tokenizer of a subclass that lives in the user's own package, among some other modules."""

    def make(imports="", result="'!'", **modules):
        for name, text in {"tokens": SUBCLASS.format(imports=imports, result=result), **modules}.items():
            path = tmp_path / "code/mine" / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path / "code")
        invalidate_caches()
        return import_module("mine.tokens").Shouting(tokenizer_object=bpe_backend())

    yield make
    for name in [name for name in sys.modules if name.split(".")[0] == "mine"]:
        del sys.modules[name]


@pytest.mark.parametrize("kind", KINDS)
def test_a_folder_has_a_few_files_of_plain_code_that_say_what_they_are(kind, tmp_path):
    tiny(kind).save_pretrained(tmp_path)
    files = list(tmp_path.glob("*.py"))
    assert 1 < len(files) <= 12
    for path in files:
        tree = ast.parse(path.read_bytes())
        job, notice = ast.get_docstring(tree).split("\n\n")
        assert path.name.startswith("hftok_") and job.endswith(".")
        assert bundler.VERSION in notice and "Apache-2.0" in notice
        assert not {"exec", "eval"} & {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def test_a_folder_saves_the_same_code_again_and_compiles_nothing_that_the_package_has(tmp_path):
    use = """
        def use(tokenizer):
            rows = tokenizer(["the dog <mask>", "é漢"] * 4, return_offsets_mapping=True).input_ids
            return [tokenizer.batch_decode(rows), tokenizer(["a", "b"]).input_ids, tokenizer.encode("a")]
    """
    exec(textwrap.dedent(use), namespace := {})
    expected = [namespace["use"](tiny(kind)) for kind in KINDS]
    for kind in KINDS:
        tiny(kind).save_pretrained(tmp_path / kind)
    code = f"""{use}
        from numba.core import event
        from transformers import AutoTokenizer
        loaded = [AutoTokenizer.from_pretrained(kind, trust_remote_code=True) for kind in {KINDS!r}]
        with event.install_recorder("numba:compile") as compilations:
            results = list(map(use, loaded))
        loaded[0].save_pretrained("again")
        report([results, len(compilations.buffer)])
    """
    assert run_fresh(code, tmp_path) == [expected, 0]
    first, again = (
        {path.name: path.read_bytes() for path in (tmp_path / n).iterdir()} for n in ("bpe", "again")
    )
    assert first == again


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_saving_without_code_leaves_a_stock_folder(kind, tmp_path):
    tokenizer = tiny(kind)
    tokenizer.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path, remote_code=False)
    assert {path.name for path in tmp_path.iterdir()} == {"tokenizer.json", "tokenizer_config.json"}
    assert "auto_map" not in json.loads((tmp_path / "tokenizer_config.json").read_bytes())
    assert AutoTokenizer.from_pretrained(tmp_path)(LINES).input_ids == tokenizer(LINES).input_ids


def test_the_plamo_class_says_why_it_needs_its_code(tmp_path):
    with pytest.raises(ValueError, match=r"without its code: .*ties"):
        tiny("unigram").save_pretrained(tmp_path / "out", remote_code=False)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "command", ["train --vocab-size 280", "import old", "extend old --add 1", "prune old --vocab-size 300"]
)
def test_the_commands_that_save_can_leave_the_code_out(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny("bpe").save_pretrained("old")
    (tmp_path / "text.txt").write_text("zebras quiz zebras while the jackdaws vex a sphinx\n" * 9)
    app([*command.split(), "--data", "text.txt", "--out", "new", "--no-code"], standalone_mode=False)
    assert (tmp_path / "new/tokenizer.json").exists() and not list((tmp_path / "new").glob("*.py"))


def test_a_subclass_travels_with_its_modules_even_if_they_share_a_name(users_class, tmp_path):
    imports = "import numpy\nfrom .a.util import A\nfrom .b.util import B as OTHER\nfrom .chunk import C"
    tokenizer = users_class(imports, "A + OTHER + C", a__util="A = 'a'", b__util="B = 'b'", chunk="C = 'c'")
    tokenizer.save_pretrained(tmp_path / "first")
    code = """
        from transformers import AutoTokenizer
        AutoTokenizer.from_pretrained("first", trust_remote_code=True).save_pretrained("second")
        tokenizer = AutoTokenizer.from_pretrained("second", trust_remote_code=True)
        report([tokenizer.shout(), tokenizer.encode("the dog")])
    """
    assert run_fresh(code, tmp_path) == ["abc", tokenizer.encode("the dog")]


@pytest.mark.parametrize(
    ("imports", "modules", "message"),
    [
        ("from mine.util import A", {"util": "A = 1"}, "mine would be missing"),
        ("import hf_tokenizers_ext", {}, "hf_tokenizers_ext would be missing"),
        ("from hf_tokenizers_ext import load", {}, "load of hf_tokenizers_ext does not travel"),
        ("from . import util", {"util": ""}, "cannot follow"),
        ("'''\nfrom .nowhere import it\n'''", {}, "cannot follow 'from .nowhere import'"),
        ("from .sub import helper", {"sub__helper": ""}, "cannot follow an import of the module helper"),
        ("from .util import A; B = 1", {"util": "A = 1"}, "a line of its own"),
        ("from .a.b import A\nfrom .a_b import B", {"a__b": "A = 1", "a_b": "B = 1"}, "under one name"),
    ],
)
def test_code_that_would_not_load_is_refused(users_class, tmp_path, imports, modules, message):
    with pytest.raises(ValueError, match=f"cannot save the code of Shouting: .*{message}"):
        users_class(imports, **modules).save_pretrained(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["Cached", "RegexBPETokenizer"])
def test_a_class_made_at_run_time_is_saved_only_without_code(name, tmp_path):
    tokenizer = tiny("bpe")
    tokenizer.__class__ = type(name, (RegexBPETokenizer,), {"__module__": RegexBPETokenizer.__module__})
    with pytest.raises(ValueError, match=r"at run time.*remote_code=False"):
        tokenizer.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path, remote_code=False)
    assert RegexBPETokenizer.from_pretrained(tmp_path).encode("a dog") == tokenizer.encode("a dog")


@pytest.mark.parametrize("second", ["LIMIT = 2", "from math import pi as LIMIT", "def LIMIT(): ..."])
def test_a_name_with_two_meanings_in_one_joined_file_is_refused(second):
    room = "hf_tokenizers_ext.runtime.text"
    texts = {f"{room}.one": "LIMIT = 1", f"{room}.other": second}
    sources = {module: bundler._parse_source(module, room, text) for module, text in texts.items()}
    with pytest.raises(ValueError, match="LIMIT has two meanings"):
        bundler._joined("hftok_text", sources)


def test_a_base_class_that_is_imported_as_optional_is_refused(users_class, tmp_path):
    lines = SUBCLASS.format(imports="except ImportError: pass", result=1).strip()
    with pytest.raises(ValueError, match="import RegexBPETokenizer by name"):
        users_class(tokens=f"try: {lines}").save_pretrained(tmp_path / "out")


@pytest.mark.parametrize("kind", KINDS)
def test_features_take_a_tokenizer_that_was_loaded_as_remote_code(kind, tmp_path):
    own = tiny(kind)
    own.save_pretrained(tmp_path / kind)
    remote = AutoTokenizer.from_pretrained(tmp_path / kind, trust_remote_code=True)
    manifests = []
    for name, tokenizer in {"own": own, "remote": remote}.items():
        encode_corpus(tokenizer, LINES, str(tmp_path / name), eos=False)
        manifests.append(json.loads((tmp_path / name / "manifest.json").read_bytes()))
    assert manifests[0] == manifests[1]
    for mixed in own.with_model(remote.model), remote.with_model(own.model):
        assert mixed(LINES).input_ids == own(LINES).input_ids
