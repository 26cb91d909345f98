"""The real `huggingface_hub` client against a Hub on 127.0.0.1."""

import json
import socket
from functools import partial
from importlib import import_module

import pytest
from huggingface_hub import HfApi, constants, file_download, hf_hub_url

from hf_tokenizers_ext.cli.push import push
from hf_tokenizers_ext.runtime.folder import upload
from hf_tokenizers_ext.runtime.folder.files import write_files
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.loopback_hub import loopback_hub
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny, wordpiece_backend

MODEL_FILES = {
    "README.md": b"# My model",
    "config.json": b'{"model_type": "llama"}',
    "model.safetensors": b"0",
}
PUSH = """
    from hf_tokenizers_ext import RegexBPETokenizer, AhoCorasickTokenizer
    from hf_tokenizers_ext.cli import app
    app(["push", "wordpiece", "me/wordpiece"], standalone_mode=False)
    bpe = RegexBPETokenizer.from_pretrained("bpe")
    bpe.push_to_hub("me/unigram")
    unigram = AhoCorasickTokenizer.from_pretrained("unigram")
    unigram.save_pretrained("copy", push_to_hub=True, repo_id="me/unigram")
    bpe.push_to_hub("me/stock")
    bpe.push_to_hub("me/stock", remote_code=False)
    report(bpe.push_to_hub("me/bpe"))
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """me/bpe held a model before, and me/unigram another tokenizer."""
    folder = tmp_path_factory.mktemp("hub")
    for kind in KINDS:
        tokenizer = tiny(kind)
        tokenizer.attachments["README.md"] = f"# {kind}"
        tokenizer.save_pretrained(folder / kind)
    (folder / "wordpiece" / "README.md").write_text("# wordpiece, edited")
    with loopback_hub() as server:
        address, repos = server
        repos["me/bpe"] = dict(MODEL_FILES)
        environment = {
            "HF_ENDPOINT": address,
            "HF_HUB_CACHE": str(folder / "cache"),
            "HF_TOKEN": "hf_loopback",
        }
        environment |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        commit = run_fresh(PUSH, folder, keep_package=True, **environment)
        assert commit.startswith(f"{address}/me/bpe/commit/")
        yield folder, server, environment


def test_a_push_uploads_the_folder_and_removes_what_it_replaces(hub):
    folder, (_, repos), _ = hub
    assert repos["me/unigram"] == {path.name: path.read_bytes() for path in (folder / "unigram").iterdir()}
    assert repos["me/wordpiece"]["README.md"] == b"# wordpiece, edited"


def test_a_push_leaves_a_models_files_and_readme_alone(hub):
    _, (_, repos), _ = hub
    assert MODEL_FILES.items() < repos["me/bpe"].items()


def test_hftok_push_explains_a_missing_folder_and_a_hub_that_is_down(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="not a folder"):
        push(tmp_path / "missing", "me/bpe")
    tiny("bpe").save_pretrained(tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(upload, "HfApi", lambda token: HfApi(endpoint, token="hf_loopback"))
        with pytest.raises(ConnectionError, match="cannot reach the Hub"):
            push(tmp_path, "me/bpe")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture
def repos(monkeypatch, tmp_path):
    with loopback_hub() as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.address)
        for module in constants, file_download:  # huggingface_hub 0.36 has a copy in the second.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        assert hf_hub_url("me/any", "file", endpoint=server.address).startswith(server.address)
        api = HfApi(server.address, token="hf_loopback")
        monkeypatch.setattr(
            api, "hf_hub_download", partial(api.hf_hub_download, cache_dir=tmp_path / "cache")
        )
        monkeypatch.setattr(upload, "HfApi", lambda token: api)
        yield server.repos


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ({"tokenizer_class": "WhisperTokenizer"}, ["tokenizer.json", "normalizer.json", "added_tokens.json"]),
        (
            {"tokenizer_class": "GPT2Tokenizer"},
            ["vocab.json", "merges.txt", "additional_chat_templates/a.jinja"],
        ),
        ({"auto_map": {"AutoTokenizer": ["theirs.Theirs", None]}}, ["theirs.py", "helper.py", "words.dat"]),
    ],
)
def test_the_files_of_any_class_go_as_they_are(repos, tmp_path, config, names):
    files = dict.fromkeys(names, b"{ }\r\n") | {"tokenizer_config.json": json.dumps(config).encode()}
    if "theirs.py" in files:
        files["theirs.py"] = b"from .helper import x\nVOCAB_FILES_NAMES = {'vocab_file': 'words.dat'}\n"
    write_files(files | MODEL_FILES | {"secrets.txt": b"0", "modeling.py": b"0"}, tmp_path / "folder")
    push(tmp_path / "folder", "me/theirs")
    assert repos["me/theirs"] == files | {"README.md": MODEL_FILES["README.md"]}


@pytest.mark.parametrize("remote_code", [True, False])
def test_code_is_neither_added_nor_left_out(repos, tmp_path, monkeypatch, remote_code):
    source = "from hf_tokenizers_ext import RegexBPETokenizer\nclass Mine(RegexBPETokenizer): pass\n"
    (tmp_path / "pushed_subclass.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    tokenizer = import_module("pushed_subclass").Mine(tiny("bpe").pipeline)
    tokenizer.save_pretrained(folder := tmp_path / "saved", remote_code=remote_code)
    push(folder, "me/mine")
    assert repos["me/mine"] == files_in(folder)


def test_no_code_leaves_the_code_out(repos, tmp_path):
    tiny("bpe").save_pretrained(tmp_path / "saved")
    push(tmp_path / "saved", "me/plain", no_code=True)
    assert repos["me/plain"].keys() == {"tokenizer.json", "tokenizer_config.json"}


def test_another_vocabulary_needs_overwrite_and_leaves_nothing_behind(repos, tmp_path):
    old = {
        "tokenizer.json": wordpiece_backend().to_str().encode(),
        "vocab.txt": b"a",
        "chat_template.jinja": b"1",
    }
    repos["me/model"] = MODEL_FILES | old
    tokenizer, folder = tiny("bpe"), tmp_path / "saved"
    tokenizer.attachments["README.md"] = "# Card"
    tokenizer.save_pretrained(folder)
    with pytest.raises(FileExistsError, match="--overwrite"):
        push(folder, "me/model")
    assert repos["me/model"] == MODEL_FILES | old
    with pytest.warns(UserWarning, match="kept the repository's README"):
        push(folder, "me/model", overwrite=True)
    assert repos["me/model"] == files_in(folder) | MODEL_FILES


def test_added_tokens_may_grow_but_not_change(repos, tmp_path):
    def push_with(*tokens):
        (tokenizer := tiny("bpe")).add_tokens(list(tokens))
        tokenizer.save_pretrained(tmp_path / "saved")
        push(tmp_path / "saved", "me/growing")

    push_with("<a>")
    push_with("<a>", "<b>")
    with pytest.raises(FileExistsError, match="another vocabulary"):
        push_with("<b>", "<a>")


def test_autotokenizer_loads_by_repo_id_without_the_package(hub):
    folder, _, environment = hub
    code = f"""
        from transformers import AutoTokenizer
        loaded = [AutoTokenizer.from_pretrained(f"me/{{kind}}", trust_remote_code=True) for kind in {KINDS!r}]
        report([[type(tokenizer).__name__, tokenizer({LINES!r}).input_ids] for tokenizer in loaded])
    """
    expected = [[type(tokenizer).__name__, tokenizer(LINES).input_ids] for tokenizer in map(tiny, KINDS)]
    assert run_fresh(code, folder, **environment) == expected


def test_a_push_without_code_removes_the_code(hub):
    _, (_, repos), _ = hub
    assert repos["me/stock"].keys() == {"README.md", "tokenizer.json", "tokenizer_config.json"}
    assert b"auto_map" not in repos["me/stock"]["tokenizer_config.json"]


@pytest.mark.parametrize("version", ["installed", "4.57"])
def test_a_first_load_takes_few_requests(hub, version, tmp_path):
    _, server, environment = hub
    environment = environment | {"HF_HUB_CACHE": str(tmp_path / "cache")}
    if version == "4.57":
        environment["PYTHONPATH"] = folder_from("HFTOK_TRANSFORMERS_4", "transformers 4.57.6")
    code = """
        from transformers import AutoTokenizer
        tokenizer = AutoTokenizer.from_pretrained("me/wordpiece", trust_remote_code=True)
        report([type(tokenizer).__name__, tokenizer.encode("the dog")])
    """
    server.requests.clear()
    assert run_fresh(code, tmp_path, **environment) == [
        "WordPieceTokenizer",
        tiny("wordpiece").encode("the dog"),
    ]
    assert len(server.requests) <= 40
