"""A saved folder under later libraries: `tokenizers` 1.0, and a transformers that has changed."""

import json
import pickle
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import PipelineTokenizer, load
from hf_tokenizers_ext.maze import MazeTokenizer
from hf_tokenizers_ext.runtime.steps.patterns.folder_format_1 import VERBATIM
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import Split
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.tiny_tokenizers import LINES, bpe_backend, tiny

pytestmark = pytest.mark.filterwarnings("ignore:the pattern .* runs on `regex`")

WITH_TWINS = ("bpe", "wordpiece")
TEXTS = [*LINES[:5], "a <mask> [MASK] b", ""]

# Each runs once transformers has imported all that it needs for itself.
CHANGES = {
    "a name has gone": "hide('PreTrainedTokenizer')",
    "a class has gone": "del tokenizers.models.WordLevel",
    "a library is no longer brought along": "sys.modules['regex'] = None",
}
# For a folder on the Hub, transformers runs this check on every file. For a local one it checks the first.
LATER_TRANSFORMERS = """
        import pathlib, pickle, warnings
        import tokenizers, transformers
        from transformers.dynamic_module_utils import check_imports
        from transformers import AutoTokenizer, PreTrainedTokenizerFast

        AutoTokenizer.from_pretrained("bpe", trust_remote_code=False)

        def hide(name):
            module = sys.modules["transformers"]
            vars(module).pop(name, None)
            del module._class_to_module[name]

        {change}
        for file in pathlib.Path().glob("*/hftok_*.py"):
            check_imports(file)
"""


@pytest.mark.parametrize("version", ["1.0", None])
def test_the_engine_needs_neither_transformers_nor_an_old_tokenizers(version, tmp_path):
    expected = []
    for kind in WITH_TWINS:
        tiny(kind).save_pretrained(tmp_path / kind)
        stock = Tokenizer.from_file(str(tmp_path / kind / "tokenizer.json"))
        stock.post_processor = None
        rows = stock.encode_batch(TEXTS)
        ids, spans = [row.ids for row in rows], [list(span) for row in rows for span in row.offsets]
        expected.append([ids, spans, "kernels"])
    code = f"""
        from importlib import import_module

        sys.modules["transformers"] = sys.modules["huggingface_hub"] = None
        if {version!r}:
            sys.path.insert(0, {version and folder_from("HFTOK_TOKENIZERS_1", "tokenizers 1.0")!r})
            assert import_module("tokenizers").__version__.startswith({version!r})
        else:
            sys.modules["tokenizers"] = None

        def use(kind, reading, coding):
            read = import_module(reading).read_tokenizer_json(f"{{kind}}/tokenizer.json")
            engine = import_module(coding).Codec(read.pipeline, read.added_tokens).engine
            ids = engine.encode_lists({TEXTS!r})
            _, _, spans, _ = engine.encode_aligned({TEXTS!r})
            return [ids, spans.tolist(), engine.name]

        installed = [f"hf_tokenizers_ext.runtime.engine.{{name}}" for name in ("tokenizer_json", "codec")]
        saved = ["bpe.hftok_engine"] * 2
        report([use(kind, *modules) for modules in (installed, saved) for kind in {WITH_TWINS}])
    """
    assert run_fresh(code, tmp_path, keep_package=True, HFTOK_ENGINE="") == expected * 2


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a tokenizer of each kind in it."""
    folder, bpe = tmp_path_factory.mktemp("saved"), tiny("bpe")
    steps = (Split(f"{VERBATIM}\\w+"), *bpe.pipeline.pre_tokenizers)
    unigram = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1 / 3)], 0))
    exact = PipelineTokenizer(tokenizer_object=unigram).pipeline
    tokenizers = {
        **{kind: tiny(kind) for kind in (*WITH_TWINS, "unigram")},
        "maze": MazeTokenizer(),
        "pattern": PipelineTokenizer(replace(bpe.pipeline, pre_tokenizers=steps)),
        "scores": PipelineTokenizer(replace(exact, model=replace(exact.model, has_exact_scores=True))),
    }
    for name, tokenizer in tokenizers.items():
        tokenizer.save_pretrained(folder / name)
    return folder


@pytest.mark.parametrize("change", CHANGES)
def test_code_that_cannot_be_imported_gives_way_to_the_stock_class(change, saved, tmp_path):
    code = f"""{LATER_TRANSFORMERS.format(change=CHANGES[change])}
        results = []
        for kind in {WITH_TWINS}:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                tokenizer = AutoTokenizer.from_pretrained(kind, trust_remote_code=True, padding_side="left")
            assert type(tokenizer) is PreTrainedTokenizerFast and tokenizer._auto_class is None
            tokenizer.save_pretrained(out := pathlib.Path({str(tmp_path)!r}, kind))
            (out / "pickle").write_bytes(pickle.dumps(tokenizer))
            results.append([dict(tokenizer({TEXTS!r}, padding=True)), [str(each.message) for each in caught]])
        report(results)
    """
    for kind, (rows, warned) in zip(WITH_TWINS, run_fresh(code, saved), strict=True):
        expected, out = dict(tiny(kind, padding_side="left")(TEXTS, padding=True)), tmp_path / kind
        assert rows == expected
        assert len(warned) == 1 and "cannot be imported" in warned[0] and "same ids" in warned[0]
        assert not list(out.glob("*.py"))
        assert "auto_map" not in json.loads((out / "tokenizer_config.json").read_bytes())
        pickled = (out / "pickle").read_bytes()
        assert b"transformers_modules" not in pickled
        for again in pickle.loads(pickled), PreTrainedTokenizerFast.from_pretrained(out), load(out):
            assert dict(again(TEXTS, padding=True)) == expected


def test_the_stock_class_never_stands_in_with_other_ids(saved, monkeypatch):
    (saved / "mine.py").write_text(
        "from hf_tokenizers_ext import RegexBPETokenizer\n\nclass Mine(RegexBPETokenizer): ...\n"
    )
    monkeypatch.syspath_prepend(saved)
    import_module("mine").Mine(tokenizer_object=bpe_backend()).save_pretrained(saved / "subclass")
    del sys.modules["mine"]
    causes = {
        "unigram": "ties",
        "maze": "mazes",
        "pattern": "syntax",
        "scores": "round",
        "subclass": "subclass",
    }
    code = f"""{LATER_TRANSFORMERS.format(change=CHANGES["a name has gone"])}
        errors = []
        for name in {list(causes)}:
            try:
                AutoTokenizer.from_pretrained(name, trust_remote_code=True)
            except ImportError as error:
                errors.append(str(error))
        report(errors)
    """
    for cause, error in zip(causes.values(), run_fresh(code, saved), strict=True):
        failure, obstacle = error.split("cannot take its place")
        assert "PreTrainedTokenizer" in failure and cause in obstacle
