"""Every function takes any tokenizer, and a change keeps the model's class with what that class does."""

import json
import warnings

import pytest
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import RegexBPETokenizer, load, speed_up
from hf_tokenizers_ext.analysis import evaluate, inspect
from hf_tokenizers_ext.corpus import TokenShards, encode_corpus
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from hf_tokenizers_ext.training import extend, prune, rename_tokens, resize_embeddings, retrain
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.tiny_tokenizers import BPE_ROLES, LINES, bpe_backend, tiny
from tests.versions import ON_TRANSFORMERS_4, needs_transformers_5

NEW_TEXT = ["zyzzyva quokka zyzzyva"] * 5
WHISPER_MARKS = [
    "startoftranscript",
    "en",
    "zh",
    "de",
    "translate",
    "transcribe",
    "startofprev",
    "notimestamps",
]


def saved(folder, name, backend, **config):
    folder.mkdir(exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": name, **BPE_ROLES, **config})
    )
    return folder


def character_backend():
    characters = sorted(set("▁" + "".join(LINES + NEW_TEXT)) - {" "})
    tokens = [*BPE_ROLES.values(), *(f"<0x{byte:02X}>" for byte in range(256)), *characters, "th", "the"]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    backend = Tokenizer(models.BPE(vocab, [("t", "h"), ("th", "e")], unk_token="<unk>", byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return backend


@pytest.fixture
def gpt2(tmp_path):
    return saved(tmp_path / "gpt2", "GPT2Tokenizer", bpe_backend())


@pytest.fixture
def whisper(tmp_path):
    backend, marks = bpe_backend(), [f"<|{mark}|>" for mark in WHISPER_MARKS]
    backend.add_special_tokens(marks)
    backend.add_tokens(["<|0.00|>", "<|0.02|>"])
    return saved(tmp_path / "whisper", "WhisperTokenizer", backend, additional_special_tokens=marks)


@pytest.mark.parametrize("form", ["name", "folder", "file", "backend", "stock", "sped up", "ours", "remote"])
def test_every_function_takes_every_form(form, gpt2, tmp_path):
    stock = AutoTokenizer.from_pretrained(gpt2)
    load(gpt2).save_pretrained(tmp_path / "ours")
    source = {
        "name": lambda: str(gpt2),
        "folder": lambda: gpt2,
        "file": lambda: gpt2 / "tokenizer.json",
        "backend": bpe_backend,
        "stock": lambda: stock,
        "sped up": lambda: speed_up(stock),
        "ours": lambda: load(gpt2),
        "remote": lambda: AutoTokenizer.from_pretrained(tmp_path / "ours", trust_remote_code=True),
    }[form]()
    ids = stock.encode(LINES[0])
    encode_corpus(source, LINES[:1], tmp_path / "shards", eos=False)
    assert TokenShards(tmp_path / "shards")[0].tolist() == ids
    assert [token.id for token in inspect(source, LINES[0], trace=True).tokens] == ids
    assert evaluate({"it": source}, LINES[:1])[0].total.tokens == len(ids)
    assert not export_tokenizer(source, "tokenizers", tmp_path / "exported.json").differing
    changed = [
        extend(source, NEW_TEXT, 3),
        prune(source, LINES, 300),
        retrain(source, LINES, 290),
        rename_tokens(source, {"<pad>": "<filler>"}),
    ]
    assert list(map(len, changed)) == [len(stock) + 3, 300, 290, len(stock)]
    kind = RegexBPETokenizer if form in ("backend", "ours", "remote") else type(stock)
    assert all(isinstance(each, kind) for each in changed)


@needs_transformers_5
def test_a_class_that_departs_from_its_file_keeps_its_ids_and_is_named(tmp_path):
    backend = bpe_backend()
    backend.normalizer = normalizers.Lowercase()
    folder = saved(tmp_path / "old", "GPT2Tokenizer", backend)
    with pytest.warns(UserWarning, match="following GPT2Tokenizer"):
        extend(folder, NEW_TEXT, 3).save_pretrained(tmp_path / "new")
    old, new = (AutoTokenizer.from_pretrained(tmp_path / name) for name in ("old", "new"))
    assert type(new) is type(old)
    assert new.encode("The DOG") == old.encode("The DOG") != backend.encode("The DOG").ids
    with pytest.warns(UserWarning, match="following tokenizer.json"):
        encode_corpus(folder, ["The DOG"], tmp_path / "shards", eos=False)
    assert TokenShards(tmp_path / "shards")[0].tolist() == backend.encode("The DOG").ids


def test_a_class_that_agrees_with_its_file_is_not_loaded_for_shards(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", lambda *_, **__: pytest.fail("it takes seconds"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        encode_corpus(gpt2, LINES, tmp_path / "shards")


@needs_transformers_5
def test_a_class_that_would_rebuild_a_step_is_refused(gpt2):
    stock = AutoTokenizer.from_pretrained(gpt2)
    stock.backend_tokenizer.normalizer = normalizers.Lowercase()
    with pytest.raises(ValueError, match=r"GPT2Tokenizer cannot carry.*normalizer"):
        extend(stock, NEW_TEXT, 3)


def test_pruned_whisper_keeps_its_language_its_task_and_its_timestamps(whisper, tmp_path):
    old = AutoTokenizer.from_pretrained(whisper)
    old.set_prefix_tokens(language="german", task="translate")
    prune(old, LINES, 320).save_pretrained(tmp_path / "new")
    new = AutoTokenizer.from_pretrained(tmp_path / "new")
    assert type(new) is type(old) and len(new) == 320
    ids = new.encode("the dog")
    assert new.convert_ids_to_tokens(ids[1:3]) == ["<|de|>", "<|translate|>"]
    assert new.decode([318, *ids[4:-1], 319], decode_with_timestamps=True) == "<|0.00|>the dog<|0.02|>"


def test_what_whisper_cannot_carry_is_refused(whisper):
    with pytest.raises(ValueError, match=r"WhisperTokenizer.*timestamp"):
        extend(whisper, NEW_TEXT, 3)
    with pytest.raises(ValueError, match=r"WhisperTokenizer.*looks up '<\|translate\|>'"):
        rename_tokens(whisper, {"<|translate|>": "<|other|>"})


def test_whisper_is_encoded_and_exported_with_its_ids(whisper, tmp_path):
    encode_corpus(whisper, LINES[:1], tmp_path / "shards", bos=False, eos=False)
    ids = AutoTokenizer.from_pretrained(whisper).encode(LINES[0], add_special_tokens=False)
    assert TokenShards(tmp_path / "shards")[0].tolist() == ids
    assert not export_tokenizer(whisper, "tokenizers", tmp_path / "exported.json").differing


@pytest.mark.parametrize(
    "change", [lambda old: extend(old, NEW_TEXT, 3), lambda old: prune(old, LINES, len(old) - 2)]
)
@pytest.mark.parametrize(
    ("name", "text", "marks"),
    [
        ("CodeLlamaTokenizer", "a <FILL_ME> b", ["▁<PRE>", "▁<SUF>", "▁<MID>"]),
        ("NllbTokenizer", "a b", ["fra_Latn"]),
    ],
)
def test_infilling_and_languages_are_kept(name, text, marks, change, tmp_path):
    old = AutoTokenizer.from_pretrained(saved(tmp_path / "old", name, character_backend()))
    old.src_lang = "fra_Latn"
    (changed := change(old)).save_pretrained(tmp_path / "new")
    new = AutoTokenizer.from_pretrained(tmp_path / "new")
    assert type(new) is type(old)
    tokens = old.convert_ids_to_tokens(old.encode(text))
    assert set(marks) <= set(tokens)
    for each in changed, new:
        assert each.convert_ids_to_tokens(each.encode(text)) == tokens


def test_a_subclass_comes_back(tmp_path):
    class Shouting(PreTrainedTokenizerFast):
        def encode(self, text):
            return super().encode(text.upper())

    old = Shouting(tokenizer_object=bpe_backend())
    assert extend(old, NEW_TEXT, 3).encode("the") == bpe_backend().encode("THE").ids
    with pytest.raises(ValueError, match="Shouting has code of its own"):
        encode_corpus(old, LINES, tmp_path, eos=False)


def test_a_subclass_of_ours_comes_back_as_remote_code_only_if_it_was_trusted(tmp_path, monkeypatch):
    source = "from hf_tokenizers_ext import RegexBPETokenizer\nclass Mine(RegexBPETokenizer): pass\n"
    (tmp_path / "mine_to_extend.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("mine_to_extend").Mine(model=tiny("bpe").pipeline).save_pretrained(tmp_path / "mine")
    with pytest.raises(ValueError, match="trust_remote_code"):
        extend(tmp_path / "mine", NEW_TEXT, 3)
    remote = AutoTokenizer.from_pretrained(tmp_path / "mine", trust_remote_code=True)
    extended = extend(remote, NEW_TEXT, 3)
    assert type(extended) is type(remote) and len(extended) == len(remote) + 3
    assert "id_map.json" in extended.attachments


def test_the_id_map_is_found_beside_a_stock_class(gpt2):
    pytest.importorskip("torch")
    old = AutoTokenizer.from_pretrained(gpt2)
    (gpt2 / "added_tokens.json").write_text('{"<stale>": 420}')
    prune(old, LINES, 300).save_pretrained(gpt2)
    assert not (gpt2 / "added_tokens.json").exists()
    plain = AutoTokenizer.from_pretrained(gpt2)
    assert list(speed_up(plain).attachments) == ["id_map.json"]
    for source in plain, gpt2:
        sizes = {"n_embd": 4, "n_layer": 1, "n_head": 1, "bos_token_id": 1, "eos_token_id": 2}
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(old), **sizes))
        resize_embeddings(model, source)
        assert model.config.vocab_size == 300
    with pytest.raises(FileExistsError):  # An import in place would drop the class.
        import_tokenizer(gpt2, gpt2)


@pytest.mark.skipif(ON_TRANSFORMERS_4, reason="the other version is transformers 4")
def test_transformers_4_loads_the_class_with_the_same_ids(gpt2, whisper, tmp_path):
    version_4 = folder_from("HFTOK_TRANSFORMERS_4", "transformers 4.57.6")
    changed = {
        "GPT2": extend(gpt2, NEW_TEXT, 3),
        "Whisper": prune(whisper, LINES, 320),
    }
    for name in "Llama", "CodeLlama", "Nllb":
        old = AutoTokenizer.from_pretrained(saved(tmp_path / name, f"{name}Tokenizer", character_backend()))
        changed[name] = extend(old, NEW_TEXT, 3)
    for name, tokenizer in changed.items():
        tokenizer.save_pretrained(tmp_path / "new" / name)
    code = f"""
        from transformers import AutoTokenizer
        loaded = [AutoTokenizer.from_pretrained(f"new/{{name}}") for name in {list(changed)}]
        report([[type(each).__name__, each.encode({NEW_TEXT[0]!r})] for each in loaded])
    """
    expected = [[f"{name}TokenizerFast", each.encode(NEW_TEXT[0])] for name, each in changed.items()]
    assert run_fresh(code, tmp_path, PYTHONPATH=version_4) == expected
