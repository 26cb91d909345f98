"""`load` by name, through the real client, from a Hub on 127.0.0.1."""

import pytest

from hf_tokenizers_ext import load
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.runtime.loopback_hub import loopback_hub

PRELUDE = """
    from huggingface_hub import snapshot_download
    from transformers import AutoTokenizer
    from hf_tokenizers_ext import load

    def outcome(name, **options):
        try:
            tokenizer = load(name, **options)
        except OSError as error:
            return str(error)
        return [tokenizer.encode("The value"), tokenizer.chat_template, tokenizer.attachments]
"""
ONLINE = """
    snapshot_download("me/snapshot", ignore_patterns=["*.md"])
    AutoTokenizer.from_pretrained("me/auto", trust_remote_code=False)
    report({
        "anonymous": outcome("me/anonymous", token=False),
        "token": outcome("me/gated", token="hf_key"),
        "gated": outcome("me/closed"),
        "absent": outcome("me/absent"),
        "never asked": outcome("me/untouched", local_files_only=True),
        "cache_dir": outcome("me/elsewhere", cache_dir="other"),
        "cache_dir again": outcome("me/elsewhere", cache_dir="other", local_files_only=True),
        "not in the usual cache": outcome("me/elsewhere", local_files_only=True),
        "forced": outcome("me/elsewhere", cache_dir="other", force_download=True),
        "subfolder": outcome("me/nested", subfolder="inner"),
        "no vocabulary": outcome("me/nested"),
        "unlisted": outcome("me/unlisted"),
        "unlisted merges": outcome("me/merges"),
        "ranks": outcome("me/ranks"),
    })
"""
OFFLINE = """
    report({name: outcome(f"me/{name}") for name in ("snapshot", "auto", "ranks", "untouched")})
"""
TEMPLATES = {"default": "{{ 1 }}", "tool_use": "{{ 2 }}"}
ATTACHMENTS = {"README.md": "# Card", "notes.txt": "Notes"}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module", params=["installed", "4.57"])
def world(request, pristine, tmp_path_factory):
    """The Hub, what each load gave, and what a load of the whole saved folder gives."""
    folder, tokenizer = tmp_path_factory.mktemp("access"), load(pristine / "bpe")
    tokenizer.chat_template, tokenizer.attachments = TEMPLATES, ATTACHMENTS
    tokenizer.save_pretrained(folder / "saved")
    files = files_in(folder / "saved") | {"weights.model": b"0", "vocab.json": b"{}"}
    with loopback_hub() as hub:
        for name in "snapshot", "auto", "anonymous", "gated", "closed", "untouched", "elsewhere", "unlisted":
            hub.repos[f"me/{name}"] = files
        hub.repos["me/nested"] = {f"inner/{name}": data for name, data in files.items()}
        hub.repos |= {f"me/{name}": files_in(pristine / name) for name in ("merges", "ranks")}
        hub.gates, hub.unlisted = (
            dict.fromkeys(["me/gated", "me/closed"], "hf_key"),
            {"me/unlisted", "me/merges"},
        )
        environment = {
            "HF_ENDPOINT": hub.address,
            "HF_HUB_CACHE": str(folder / "cache"),
            "HF_TOKEN": "hf_ambient",
        }
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        older = ""
        if request.param == "4.57":
            older = f"sys.path.insert(0, {folder_from('HFTOK_TRANSFORMERS_4', 'transformers 4.57.6')!r})"
        got = {}
        for code, offline in (ONLINE, "0"), (OFFLINE, "1"):
            script = f"\n    {older}{PRELUDE}{code}"
            got[offline] = run_fresh(script, folder, keep_package=True, HF_HUB_OFFLINE=offline, **environment)
    return hub, got["0"], got["1"], [tokenizer.encode("The value"), TEMPLATES, ATTACHMENTS]


def test_only_the_token_that_was_asked_for_is_sent(world):
    hub, got, _, whole = world
    assert got["anonymous"] == got["token"] == whole
    assert (hub.credentials["me/anonymous"], hub.credentials["me/gated"]) == ({None}, {"Bearer hf_key"})


def test_a_refusal_gives_the_hubs_reason(world):
    _, got, _, _ = world
    assert "Ask the owner." in got["gated"] and "no such file" not in got["gated"]
    assert "no such file or folder" in got["absent"] and "Repository Not Found" in got["absent"]
    assert got["no vocabulary"] == "me/nested on the Hub has no vocabulary"


def test_local_files_only_makes_no_request(world):
    hub, got, _, _ = world
    assert "none in the cache" in got["never asked"]
    assert "me/untouched" not in hub.credentials


def test_the_cache_and_the_subfolder_are_those_asked_for(world):
    hub, got, _, whole = world
    assert got["cache_dir"] == got["cache_dir again"] == got["forced"] == got["subfolder"] == whole
    assert "none in the cache" in got["not in the usual cache"]
    downloads = [path for method, path in hub.requests if method == "GET" and "elsewhere/resolve" in path]
    assert sum(path.endswith("/tokenizer.json") for path in downloads) == 2
    assert not [path for path in downloads if path.endswith((".py", ".model", "vocab.json"))]


def test_a_hub_without_listings_will_do(world):
    _, got, _, whole = world
    assert got["unlisted"] == whole
    assert got["unlisted merges"][0] == whole[0]


def test_offline_whatever_was_cached_will_do(world, pristine):
    _, online, got, whole = world
    assert got["snapshot"][:2] == got["auto"][:2] == whole[:2]
    assert got["ranks"][0] == online["ranks"][0] == load(pristine / "ranks").encode("The value")
    assert "offline" in got["untouched"].lower()
