"""`hf://` paths, resolved by the real Hub client from a cache that holds several revisions."""

import pytest

from hf_tokenizers_ext import load
from tests.runtime.fresh_process import run_fresh

REVISIONS = [
    ("models", "main", "hf://owner/name/inner/vocab.txt"),
    ("models", "v2", "hf://owner/name@v2/inner/vocab.txt"),
    ("models", "v3", "hf://models/owner/name@v3/inner"),
    ("models", "refs/pr/1", "hf://owner/name@refs/pr/1/inner/vocab.txt"),
    ("models", "user/branch", "hf://owner/name@user%2Fbranch/inner/"),
    ("models", "unused", f"hf://owner/name@{5:040}/inner/vocab.txt"),
    ("datasets", "v2", "hf://datasets/owner/name@v2/inner/vocab.txt"),
]


def test_a_path_picks_its_repository_and_revision(tmp_path):
    for number, (kind, revision, _) in enumerate(REVISIONS):
        commit = f"{number:040}"
        files = {
            f"refs/{revision}": commit,
            f"snapshots/{commit}/inner/vocab.txt": f"[UNK]\nw{number}\n[CLS]\n[SEP]\n",
        }
        for name, text in files.items():
            path = tmp_path / f"{kind}--owner--name" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    code = f"""
        from hf_tokenizers_ext import load
        report([load(path).convert_ids_to_tokens(1) for _, _, path in {REVISIONS!r}])
    """
    found = run_fresh(code, tmp_path, keep_package=True, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert found == [f"w{number}" for number in range(len(REVISIONS))]


def test_a_revision_in_the_path_is_fetched():
    assert load("hf://openai-community/gpt2@main/vocab.json").encode("Hello world") == [15496, 995]


def test_two_revisions_are_refused():
    with pytest.raises(ValueError, match="another revision than v3"):
        load("hf://owner/name@v2/vocab.txt", revision="v3")
