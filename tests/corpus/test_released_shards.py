"""The shards that each release wrote still open, and its unfinished jobs resume."""

import json
import os
import re
import shutil

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import TokenShards, load
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import files_of, hftok


def read_json(path):
    return json.loads(path.read_bytes())


def sides_of(job):
    return sorted(path.parent for path in job.rglob("manifest.json"))


@pytest.fixture
def jobs(release):
    """Each job's folder, and its tokenizer's. The trainers' formats were written with the superword BPE."""
    folders = sorted(release.glob("shards/*"))
    assert folders
    names = {"bpe": "bpe", "unigram": "unigram"}
    return {job: release / "tokenizers" / names.get(job.name, "superwords") for job in folders}


def test_shards_hold_the_ids_of_the_corpus(release, jobs):
    texts = [json.loads(line)["text"] for line in (release / "corpus.jsonl").read_bytes().splitlines()]
    for job, folder in jobs.items():
        tokenizer, sides = load(folder), list(map(TokenShards, sides_of(job)))
        documents = tokenizer(texts, add_special_tokens=False)["input_ids"]
        bos, eos = tokenizer.bos_token_id, tokenizer.eos_token_id
        rows = [[bos, *ids] if job.name == "llmc" else [*ids, eos] for ids in documents]
        order = sorted if len(sides) > 1 else list
        assert order(ids.tolist() for shards in sides for ids in shards) == order(rows)
        for shards in sides:
            shards.verify()


def unfinished(job, source, out):
    """A copy of the job as it was when two shards were done, with its source moved to `source`."""
    for side in sides_of(shutil.copytree(job, out)):
        stored = read_json(side / "manifest.json")
        stored["sources"][0]["files"][0] |= {"path": str(source), "version": str(source.stat().st_mtime)}
        (side / "manifest.json").write_text(json.dumps(stored | {"counts": None, "shards": []}))
        (side / ".unfinished/receipts").mkdir(parents=True)
        for shard in stored["shards"][:2]:
            (side / f".unfinished/receipts/{shard['number']}.json").write_text(json.dumps(shard))
        for path in side.glob("shard-*"):
            os.utime(path, (0, 0))
    return out


def resume(monkeypatch, capsys, *command):
    """Run the command of that release, and then with the flags that its error names."""
    assert hftok(monkeypatch, "encode", *command) == 2
    flags = re.search("run with (.*), or else", capsys.readouterr().err)[1]
    assert hftok(monkeypatch, "encode", *command, *flags.split()) == 0
    return flags


def test_an_unfinished_job_names_its_flags_and_ends_as_that_release_ended_it(
    release, jobs, tmp_path, monkeypatch, capsys
):
    source = release / "corpus.jsonl"
    for job, tokenizer in jobs.items():
        out, stored = unfinished(job, source, tmp_path / job.name), TokenShards(sides_of(job)[0]).manifest
        flags = ["--format", stored.options.format, "--shard-mb", 0.02, *["--eos"] * (job.name != "llmc")]
        flags += ["--shuffle", 1, "--validation", 0.1] * bool(stored.options.validation)
        resume(monkeypatch, capsys, tokenizer, "--data", source, "--out", out, *flags)

        for old, new in zip(sides_of(job), sides_of(out), strict=True):
            TokenShards(new).verify()
            assert [*map(list, TokenShards(new))] == [*map(list, TokenShards(old))]
            kept = {path.name.split(".")[0] for path in new.glob("shard-*") if not path.stat().st_mtime}
            assert kept == {shard.stem for shard in TokenShards(old).manifest.shards[:2]}
            assert not any(str(release).encode() in content for content in files_of(new).values())
        if job.name == "datatrove":
            [name] = {path.read_text().partition("|")[0] for path in out.rglob("*.metadata")}
            assert AutoTokenizer.from_pretrained(out / "train" / name).vocab == load(tokenizer).vocab


@pytest.mark.parametrize(
    ("unit", "flags", "texts"),
    [("line", "--unit line", ["a", "b"]), ("file", "--no-keep-line-ends", ["a\nb"])],
)
def test_a_job_on_a_text_file_names_its_flags(release, tmp_path, monkeypatch, capsys, unit, flags, texts):
    (source := tmp_path / "a.txt").write_bytes(b"a\r\nb")
    stored = read_json(release / "shards/bpe/manifest.json") | {"counts": None, "shards": []}
    stored["options"] |= {"eos_token_id": None, "shard_bytes": 64_000_000}
    stored["sources"][0]["settings"]["unit"] = unit
    stored["sources"][0]["files"] = [{"path": str(source), "size": 4, "version": str(source.stat().st_mtime)}]
    (out := tmp_path / "out").mkdir()
    (out / "manifest.json").write_text(json.dumps(stored))
    named = resume(monkeypatch, capsys, release / "tokenizers/bpe", "--data", source, "--out", out)
    assert set(named.split()) == {*flags.split(), "--no-bos", "--no-eos", "--no-split-special-tokens"}
    assert list(map(load(release / "tokenizers/bpe").decode, TokenShards(out))) == texts


def test_a_job_with_two_delimiters_in_a_row_is_not_continued(release, tmp_path):
    stored = read_json(release / "shards/bpe/manifest.json")
    stored["options"] |= {"format": "llmc", "bos_token_id": stored["options"]["eos_token_id"]}
    (tmp_path / "manifest.json").write_text(json.dumps(stored))
    with pytest.raises(FileExistsError, match="two delimiters"):
        encode_corpus(load(release / "tokenizers/bpe"), release / "corpus.jsonl", tmp_path, format="llmc")
