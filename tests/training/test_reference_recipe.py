"""The reference recipe runs unchanged, against a Hub on 127.0.0.1 that has WikiText-2 under its name."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from tokenizers import Tokenizer

from tests.corpus.samples import files_of
from tests.runtime.fresh_process import run_fresh
from tests.runtime.loopback_hub import loopback_hub

RECIPE = Path(__file__).parents[2] / "configs" / "wikitext-103-bpe-32k.yaml"
NAME, CONFIG = "Salesforce/wikitext", "wikitext-103-raw-v1"
SHARDS = {"train": 2, "validation": 1, "test": 1}

GUARDED = """
strays = []
def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host != "127.0.0.1":
            strays.append(host)
            raise OSError(f"{host} is not 127.0.0.1")
sys.addaudithook(guard)

import datasets
datasets.config.USE_PARQUET_EXPORT = False  # It would ask a host that the loopback Hub does not stand for.
from hf_tokenizers_ext.cli import app
"""


def lines_of(data, split):
    text = (data / "wikitext-2-raw" / f"{split}.txt").read_text("utf-8")
    return [f"{line}\n" if line.strip() else "" for line in text.split("\n")]


@pytest.fixture(scope="module")
def hub(data):
    """Laid out as the real data set is: a card with configurations, and Parquet shards of lines."""
    patterns = [{"split": split, "path": f"{CONFIG}/{split}-*"} for split in SHARDS]
    configs = [{"config_name": name, "data_files": patterns} for name in (CONFIG, "wikitext-2-raw-v1")]
    files = {"README.md": f"---\n{yaml.safe_dump({'configs': configs})}---\n".encode()}
    for split, count in SHARDS.items():
        lines = lines_of(data, split)
        for index in range(count):
            shard = lines[len(lines) * index // count : len(lines) * (index + 1) // count]
            pq.write_table(pa.table({"text": shard}), content := io.BytesIO())
            files[f"{CONFIG}/{split}-{index:05}-of-{count:05}.parquet"] = content.getvalue()
    with loopback_hub() as hub:
        hub.repos[f"datasets/{NAME}"] = files
        yield hub


def run(code, hub, home, offline):
    hub.requests.clear()
    caches = {f"HF_{name.upper()}_CACHE": str(home / name) for name in ("hub", "datasets", "assets")}
    strays = run_fresh(
        f"{GUARDED}\n{code}\nreport(strays)",
        home,
        keep_package=True,
        keep_torch=True,
        **caches,
        HF_HOME=str(home),
        HF_ENDPOINT=hub.address,
        HF_HUB_OFFLINE=str(int(offline)),
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_UPDATE_DOWNLOAD_COUNTS="0",
        NO_PROXY="*",
        no_proxy="*",
    )
    assert strays == []
    assert bool(hub.requests) != offline


def trained(hub, home, out, offline):
    run(f"app(['train', {str(RECIPE)!r}, '--out', {out!r}], standalone_mode=False)", hub, home, offline)
    return files_of(home / out)


@pytest.fixture(scope="module")
def online(hub, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    return home, trained(hub, home, "online", offline=False)


def test_online_it_learns_the_training_split_alone(online, data):
    _, files = online
    documents = [line for line in lines_of(data, "train") if line]
    assert f"{len(documents):,} texts" in files["README.md"].decode()
    stock = Tokenizer.from_str(files["tokenizer.json"].decode())
    assert [stock.id_to_token(index) for index in range(4)] == ["<unk>", "<s>", "</s>", "<pad>"]
    assert stock.encode(" the history of the world").tokens == ["Ġthe", "Ġhistory", "Ġof", "Ġthe", "Ġworld"]
    text = "".join(lines_of(data, "test")[:200])
    assert stock.decode(stock.encode(text).ids, skip_special_tokens=False) == text


def test_offline_after_one_run_online(hub, online):
    home, files = online
    assert trained(hub, home, "offline", offline=True) == files


def test_offline_after_load_dataset(hub, online, tmp_path):
    run(f"datasets.load_dataset({NAME!r}, {CONFIG!r})", hub, tmp_path, offline=False)
    assert trained(hub, tmp_path, "offline", offline=True) == online[1]
