"""The real `huggingface_hub` client against a Hub on 127.0.0.1."""

import socket

import pytest
from huggingface_hub import HfApi

from hf_tokenizers_ext.cli.push import push
from hf_tokenizers_ext.runtime.folder import upload
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.loopback_hub import loopback_hub
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny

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
