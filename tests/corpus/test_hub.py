"""Data sets and `hf://` URLs, through the real clients and a Hub on 127.0.0.1."""

import hashlib
import io
import itertools
import json
import re
import shutil
import zipfile

import datasets
import huggingface_hub
import pytest
from huggingface_hub import HfFileSystem, file_download

from hf_tokenizers_ext import TokenShards, TrainingConfig
from hf_tokenizers_ext.corpus import Source, Tally, encode_corpus
from hf_tokenizers_ext.corpus.reading import hub as hub_files
from tests.corpus.samples import LARGE, json_lines, large_files, texts_by_part, texts_of
from tests.runtime.loopback_hub import loopback_hub

NAME = "owner/corpus"
REPO = f"datasets/{NAME}"


def forget_clients():
    """They keep the settings that they were made under."""
    HfFileSystem.clear_instance_cache()
    if hasattr(huggingface_hub.utils, "reset_sessions"):  # Before version 1.
        huggingface_hub.utils.reset_sessions()


@pytest.fixture
def hub(monkeypatch, tmp_path, only_loopback):
    """The libraries read their environment on import, so their settings are changed in place."""
    with loopback_hub() as hub:
        template = {"HUGGINGFACE_CO_URL_TEMPLATE": hub.address + "/{repo_id}/resolve/{revision}/{filename}"}
        settings = {
            file_download: template,  # Older releases keep a copy here.
            huggingface_hub.constants: {
                "ENDPOINT": hub.address,
                **template,
                "HF_HUB_CACHE": str(tmp_path / "hub"),
                "HF_ASSETS_CACHE": str(tmp_path / "assets"),
                "HF_HUB_OFFLINE": False,
                "HF_HUB_DISABLE_TELEMETRY": True,
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            },
            datasets.config: {
                "HF_ENDPOINT": hub.address,
                "HF_DATASETS_CACHE": tmp_path / "datasets",
                "HF_HUB_OFFLINE": False,
                "HF_UPDATE_DOWNLOAD_COUNTS": False,
                "USE_PARQUET_EXPORT": False,
            },
        }
        for module, values in settings.items():
            for name, value in values.items():
                monkeypatch.setattr(module, name, value, raising=module is not file_download)
        forget_clients()
        yield hub
    forget_clients()


@pytest.fixture(params=["kept", "streamed"])
def kept_or_streamed(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(hub_files, "KEPT_SPLIT_BYTES", 0)


def go_offline(monkeypatch, hub):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    forget_clients()
    hub.requests.clear()


def zipped(name, content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr(name, content)
    return archive.getvalue()


def card(**options):
    config = {"config_name": "default", "data_files": "a.*"} | options
    return f"---\nconfigs: [{json.dumps(config)}]\n---\n".encode()


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.parquet"])
def test_a_large_file_by_url_and_as_a_data_set(hub, monkeypatch, name):
    monkeypatch.setattr(hub_files, "KEPT_SPLIT_BYTES", 0)
    hub.repos[REPO] = {name: large_files()[name]}
    assert list(itertools.chain(*texts_by_part(Source(f"hf://{REPO}/{name}"), 2_500_000))) == LARGE
    assert texts_of(NAME) == LARGE


def test_urls_of_folders_globs_and_revisions(hub):
    hub.repos[REPO] = {"README.md": b"no", "en/a.txt": b"a", "en/b.txt": b"b"}
    for url in (REPO, f"{REPO}/en", f"{REPO}/en/*.txt", f"{REPO}@main/**/*.txt"):
        assert texts_of(f"hf://{url}") == ["a", "b"]
    [first] = hub.commits
    hub.repos[REPO]["en/c.txt"] = b"c"
    assert (texts_of(f"hf://{REPO}/en"), texts_of(f"hf://{REPO}@{first}/en")) == (["a", "b", "c"], ["a", "b"])
    with pytest.raises(FileNotFoundError, match=r"de\.txt: no such file"):
        texts_of(f"hf://{REPO}/de.txt")
    with pytest.raises(FileNotFoundError, match=r"owner/other.*repository not found"):
        texts_of("hf://datasets/owner/other/a.txt")
    with pytest.raises(ValueError, match="owner/other is neither a file nor a data set"):
        texts_of("owner/other")


@pytest.mark.parametrize("path", [NAME, f"hf://{REPO}/a.txt"])
@pytest.mark.parametrize("refused", ["/resolve/.*txt", "/resolve/.*txt|/tree/", "/resolve/|/api/"])
@pytest.mark.parametrize(("status", "code"), [(401, "GatedRepo"), (403, "")])
def test_a_refusal_gives_the_hubs_own_reason(hub, path, refused, status, code):
    class Refusing(hub.RequestHandlerClass):
        def do_GET(self):
            if not re.search(refused, self.path):
                return super().do_GET()
            return self._send(status, b"", {"X-Error-Code": code, "X-Error-Message": "Ask the owner first."})

        do_HEAD = do_GET

    hub.repos[REPO], hub.RequestHandlerClass = {"a.txt": b"a"}, Refusing
    with pytest.raises((OSError, ValueError), match=r"Ask the owner first|is a gated dataset"):
        texts_of(path)


@pytest.mark.usefixtures("kept_or_streamed")
def test_csv_and_json_are_read_as_in_a_local_folder(hub):
    hub.repos[REPO] = {
        "train.csv": "id:text\n1:NA\n2:007\n3:a:b\n4:café\n".encode("cp1252"),
        "test.csv": b"text\nx",
    }
    source, tally = Source(NAME, delimiter=":", encoding="cp1252", skip_bad_rows=True), Tally()
    assert (texts_of(source, tally=tally), tally.bad_rows) == (["NA", "007", "café"], 1)
    assert texts_of(Source(NAME, split="test")) == ["x"]

    hub.repos[REPO] = {
        "train-0.json": b'{"text": "2024-01-02"}\n{"text\n',
        "train-1.json": b'[{"text": "b"}]',
    }
    with pytest.raises(ValueError, match=r"train-0\.json, line 2: broken JSON"):
        texts_of(NAME)
    assert texts_of(Source(NAME, skip_bad_rows=True), tally=Tally(), line_ends=True) == ["2024-01-02", "b"]


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": card(sep=":", encoding="cp1252"), "a.csv": b"id:text\n1:NA\n2:caf\xe9\n"},
        {"README.md": card(field="rows"), "a.json": b'{"rows": [{"text": "NA"}, {"text": "caf\\u00e9"}]}'},
        {"README.md": card(column_names=["id", "text"]), "a.csv": "1,NA\n2,café\n".encode()},
        {"train.zip": zipped("a.txt", "NA\ncafé\n")},
    ],
    ids=["separator", "field", "column names", "archive"],
)
def test_what_only_the_card_or_datasets_knows_is_obeyed(hub, files):
    hub.repos[REPO] = files
    assert texts_of(NAME) == ["NA", "café"]


@pytest.mark.parametrize("options", [{}, {"skiprows": 0}], ids=["our reader", "datasets"])
def test_an_encoding_that_was_given_overrides_the_card_in_a_saved_recipe_too(hub, options):
    hub.repos[REPO] = {"README.md": card(encoding="cp1252", **options), "a.csv": "text\ncafé\n".encode()}
    recipe = TrainingConfig(data=[Source(NAME, encoding="utf-8"), NAME])
    given, left_out = TrainingConfig.from_dict(recipe.to_dict()).data
    assert (texts_of(given), texts_of(left_out)) == (["café"], ["cafÃ©"])


@pytest.mark.usefixtures("kept_or_streamed")
@pytest.mark.parametrize("kind", ["data set", "archives", "url"])
def test_a_job_keeps_to_one_commit(hub, tokenizer, tmp_path, monkeypatch, kind):
    def commit(word):
        pack = (lambda text: zipped("a.txt", text)) if kind == "archives" else str.encode
        suffix = "zip" if kind == "archives" else "txt"
        hub.repos[REPO] = {f"{number}.{suffix}": pack(f"{word} {number}") for number in range(4)}

    monkeypatch.setenv("HFTOK_THREADS", "1")
    commit("old")
    source, out = f"hf://{REPO}/*.txt" if kind == "url" else NAME, tmp_path / "out"
    manifest = encode_corpus(tokenizer, source, out, shard_bytes=5, on_progress=lambda *_: commit("new"))
    assert len(manifest.shards) == 4
    assert [tokenizer.decode(ids[:-1]) for ids in TokenShards(out)] == [
        f"old {number}" for number in range(4)
    ]
    with pytest.raises(FileExistsError, match="another source"):
        encode_corpus(tokenizer, source, out, shard_bytes=5)
    assert texts_of(source) == [f"new {number}" for number in range(4)]


def test_the_record_of_a_data_set_is_pinned_so_that_stored_jobs_resume(hub, tokenizer, tmp_path):
    hub.repos[REPO] = {"a.jsonl": json_lines("a"), "b.jsonl": json_lines("b")}
    manifest = encode_corpus(tokenizer, NAME, tmp_path / "out")
    [commit], [source] = hub.commits, manifest.sources
    version = hashlib.sha256(
        f"hf://{REPO}@{commit}/a.jsonl\nhf://{REPO}@{commit}/b.jsonl".encode()
    ).hexdigest()
    digest = hashlib.sha256(NAME.encode()).hexdigest()
    assert [(file.name, *file.state) for file in source.files] == [(NAME, digest, 0, version)]
    assert " ".join(source.settings) == "column split name format unit encoding delimiter weight"
    assert len(manifest.shards) == 2


def test_a_split_that_was_read_can_be_read_offline(hub, tokenizer, tmp_path, monkeypatch):
    hub.repos[REPO] = {"train.csv": b"text\n007\n", "test.csv": b"text\nx\n"}
    manifest = encode_corpus(tokenizer, NAME, tmp_path / "out")
    go_offline(monkeypatch, hub)
    assert texts_of(NAME) == ["007"]
    assert encode_corpus(tokenizer, NAME, tmp_path / "out") == manifest
    with pytest.raises(ValueError, match="OfflineMode"):
        texts_of(Source(NAME, split="test"))
    shutil.rmtree(tmp_path / "hub")
    with pytest.raises(FileNotFoundError, match=r"train\.csv is not in the cache"):
        texts_of(NAME)
    assert hub.requests == []


def test_a_large_split_leaves_nothing_on_disk(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_files, "KEPT_SPLIT_BYTES", 9)
    hub.repos[REPO] = {"train.txt": b"ten bytes\n"}
    assert texts_of(NAME) == ["ten bytes"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"ten bytes" in path.read_bytes()]


def test_what_load_dataset_cached_can_be_read_offline(hub, monkeypatch):
    hub.repos[REPO] = {"train.txt": b"a\nb\n", "test.txt": b"c\n"}
    datasets.load_dataset(NAME)
    go_offline(monkeypatch, hub)
    assert texts_of(NAME, line_ends=True) == ["a\n", "b\n"]
    assert texts_of(Source(NAME, split="test", delimiter=";")) == ["c"]
    with pytest.raises(ValueError, match=r"unit cannot be file.*--unit line"):
        texts_of(Source(NAME, unit="file"))
    with pytest.raises(ValueError, match="validation"):
        texts_of(Source(NAME, split="validation"))
    assert hub.requests == []
