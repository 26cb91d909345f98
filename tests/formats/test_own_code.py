"""A class that has code of its own is never dropped silently."""

from importlib import import_module

import pytest
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import load, speed_up
from hf_tokenizers_ext.formats import import_tokenizer
from tests.formats.samples import write_backend
from tests.runtime.tiny_tokenizers import BPE_ROLES, bpe_backend, tiny

TEXT = "The café 日本語 is  12"


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"tokenizer_class": "WhisperTokenizer"}, "speed_up"),
        ({"tokenizer_class": "CodeLlamaTokenizer"}, "speed_up"),
        ({"tokenizer_class": "NllbTokenizerFast"}, "speed_up"),
        ({"tokenizer_class": "LayoutLMv3Tokenizer"}, "speed_up"),
        ({"tokenizer_class": "BertweetTokenizer"}, "only AutoTokenizer"),
        ({"auto_map": {"AutoTokenizer": [None, "theirs.TheirTokenizer"]}}, "trust_remote_code"),
    ],
)
def test_a_class_with_code_of_its_own_is_never_dropped(config, advice, tmp_path):
    write_backend(tmp_path, bpe_backend(), **config, **BPE_ROLES)
    with pytest.raises(ValueError, match=advice):
        load(tmp_path)
    with pytest.raises(ValueError, match=advice):
        import_tokenizer(tmp_path, tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"tokenizer.json", "tokenizer_config.json"}
    with pytest.warns(UserWarning, match=advice):
        load(tmp_path, allow_different_ids=True)


def test_the_class_of_an_object_is_never_dropped():
    class Shouting(PreTrainedTokenizerFast):
        def encode(self, text):
            return super().encode(text.upper())

    class Ours(type(tiny("bpe"))):
        pass

    shouting = Shouting(tokenizer_object=bpe_backend())
    for source in shouting, speed_up(shouting), Ours(tokenizer_object=bpe_backend()):
        with pytest.raises(ValueError, match=f"ids can change.*{type(source).__name__}"):
            load(source)


@pytest.mark.parametrize("base", ["RegexBPETokenizer", "AhoCorasickTokenizer", "maze.MazeTokenizer"])
@pytest.mark.parametrize("renamed", [True, False])
def test_a_saved_subclass_is_never_dropped(hftok, base, renamed, tmp_path, monkeypatch):
    package, _, parent = f"hf_tokenizers_ext.{base}".rpartition(".")
    name, module = "Mine" if renamed else parent, f"subclass_{parent}_{renamed}"
    (tmp_path / f"{module}.py").write_text(
        f"from {package} import {parent} as Base\nclass {name}(Base): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    kinds = {"RegexBPETokenizer": "bpe", "AhoCorasickTokenizer": "unigram"}
    model = tiny(kinds[base]).pipeline if base in kinds else None
    getattr(import_module(module), name)(model=model).save_pretrained(folder := tmp_path / "saved")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for flags in ["--out", folder], ["--out", folder, "--allow-different-ids"], ["--out", tmp_path / "copy"]:
        status, _, error = hftok("import", folder, *flags)
        assert (status, f"{name} has code of its own" in error) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    if model:
        with pytest.raises(ValueError, match="trust_remote_code=True"):
            load(folder)


@pytest.mark.slow
def test_whispers_pipeline_alone_keeps_its_saved_language(tmp_path):
    original = AutoTokenizer.from_pretrained("openai/whisper-tiny", language="french", task="transcribe")
    original.save_pretrained(tmp_path)
    for source in original, tmp_path:
        with pytest.warns(UserWarning, match="speed_up"):
            assert load(source, allow_different_ids=True).encode(TEXT) == original.encode(TEXT)
