"""Sources and shards on an S3 server and on web servers give what local ones give."""

import gzip
import itertools
import pickle
import uuid
from contextlib import ExitStack

import fsspec
import pytest

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import Source, encode_corpus, read_batches
from hf_tokenizers_ext.corpus.shards import claims
from hf_tokenizers_ext.corpus.shards.folder import ShardFolder
from tests.corpus.samples import (
    DOCUMENTS,
    LARGE,
    files_of,
    hftok,
    json_lines,
    large_files,
    texts_by_part,
    texts_of,
)
from tests.corpus.servers import Dropping, Plain, Ranged, Unsized, web_server

pytestmark = pytest.mark.usefixtures("only_loopback")
SMALL = {"shard_bytes": 10_000}
HANDLERS = {"http": Ranged, "http without ranges": Plain, "http without sizes": Unsized}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A client of its own, so that what the tests write passes by the caches of s3fs."""
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint, nothing = (
        f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        tmp_path_factory.mktemp("aws") / "no",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", str(nothing))
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(nothing))
        patch.delenv("AWS_PROFILE", raising=False)
        patch.setitem(fsspec.config.conf, "s3", {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint})
        yield pytest.importorskip("boto3").client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy"
        )
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


class Bucket:
    def __init__(self, s3):
        self.s3, self.name = s3, uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        s3.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.s3.put_object(Bucket=self.name, Key=key, Body=content)

    def files(self, prefix=""):
        keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket=self.name).get("Contents", [])]
        return {
            key.removeprefix(prefix): self.s3.get_object(Bucket=self.name, Key=key)["Body"].read()
            for key in keys
        }


@pytest.fixture
def bucket(s3):
    return Bucket(s3)


@pytest.fixture(params=["s3", *HANDLERS])
def store(request, tmp_path):
    """The URL of a remote folder, a function that puts a file there, and whether it can be read in parts."""
    if request.param == "s3":
        bucket = request.getfixturevalue("bucket")
        yield f"{bucket.url}/corpus", lambda name, data: bucket.put(f"corpus/{name}", data), True
        return
    folder = tmp_path / "corpus"
    folder.mkdir()
    with web_server(tmp_path, HANDLERS[request.param]) as url:
        yield f"{url}/corpus", lambda name, data: (folder / name).write_bytes(data), request.param == "http"


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.json", "a.parquet", "a.arrow", "a.txt.gz"])
def test_a_large_file_whole_and_in_parts(store, name):
    url, put, has_ranges = store
    put(name, large_files()[name])
    assert texts_of(f"{url}/{name}") == LARGE
    parts = texts_by_part(Source(f"{url}/{name}"), 2_500_000)
    assert list(itertools.chain(*parts)) == LARGE
    assert (len(parts) > 1) == (has_ranges and name in ("a.txt", "a.jsonl", "a.parquet"))


def test_a_second_read_of_a_folder_sees_new_files(store):
    url, put, _ = store
    put("a.txt", b"a")
    assert texts_of(url) == texts_of(f"{url}/") == texts_of(f"{url}/*.txt") == ["a"]
    put("a.txt", b"a, longer")
    put("b.txt", b"b")
    assert texts_of(url) == texts_of(f"{url}/*.txt") == ["a, longer", "b"]
    with pytest.raises(FileNotFoundError, match=r"c\.txt: no such file"):
        texts_of(f"{url}/c.txt")


@pytest.mark.parametrize("store", ["s3", "http"], indirect=True)
def test_a_source_that_is_cut_short_while_it_is_read(store):
    url, put, _ = store
    put("a.txt", large_files()["a.txt"])
    batches = read_batches(f"{url}/a.txt")
    next(batches)
    put("a.txt", b"short\n")
    with pytest.raises(ValueError, match=r"a\.txt changed while it was being read"):
        list(batches)


def test_a_forbidden_file_is_not_just_called_missing(corpus):
    class Forbidding(Plain):
        def send_head(self):
            self.send_error(403)

    with web_server(corpus.parent, Forbidding) as url, pytest.raises(OSError, match=r"403.*Forbidden"):
        texts_of(f"{url}/corpus.jsonl")


def test_a_dropped_connection_is_one_line(corpus, monkeypatch):
    with web_server(corpus.parent, Dropping) as url:
        with pytest.raises(OSError, match=r"corpus\.jsonl: .*not completed"):
            texts_of(f"{url}/corpus.jsonl")
        assert hftok(monkeypatch, "check", "--data", f"{url}/corpus.jsonl") == 2


def test_a_signed_url_is_read_by_its_extension_and_its_signature_is_not_recorded(tokenizer, tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(json_lines(["one"])))
    with web_server(tmp_path, Ranged) as url:
        assert texts_of(f"{url}/a.jsonl.gz?signature=s3cret") == ["one"]
        encode_corpus(tokenizer, f"{url}/a.jsonl.gz?signature=s3cret", tmp_path / "out")
    assert "s3cret" not in (tmp_path / "out" / "manifest.json").read_text()


@pytest.mark.filterwarnings("error::UserWarning")
def test_folder_markers_are_not_files(bucket):
    for key, content in {
        "run[1]/": b"",
        "run[1]/more/": b"",
        "run[1]/a.txt": b"a",
        "run1/b.txt": b"b",
    }.items():
        bucket.put(key, content)
    assert (
        texts_of(f"{bucket.url}/run[1]") == texts_of(Source(f"{bucket.url}/run[1]/", format="text")) == ["a"]
    )


@pytest.mark.parametrize("folder", ["out/", "deep/run[1]/", ""])
def test_shards_on_s3_have_the_same_bytes_and_resume(tokenizer, corpus, bucket, tmp_path, folder):
    encode_corpus(tokenizer, corpus, tmp_path, **SMALL)
    others = {folder: b"", "deep/run1/.unfinished/claim": b"another job's"} if folder else {}
    for key, content in others.items():
        bucket.put(key, content)

    def stop(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    out, totals = f"{bucket.url}/{folder}", set()
    with pytest.raises(KeyboardInterrupt):
        encode_corpus(tokenizer, corpus, out, **SMALL, on_progress=stop)
    encode_corpus(tokenizer, corpus, out, **SMALL, on_progress=lambda _, total: totals.add(total))
    assert max(totals) < corpus.stat().st_size
    assert bucket.files() == others | {folder + name: data for name, data in files_of(tmp_path).items()}

    shards = pickle.loads(pickle.dumps(TokenShards(out)))
    shards.verify()
    with pytest.raises(ValueError, match="copy or mount it"):
        shards[0]
    bucket.put(f"{folder}shard-000001.ids.npy", b"damaged")
    with pytest.raises(ValueError, match=r"damaged: shard-000001\.ids\.npy;"):
        shards.verify()


def test_a_mistyped_bucket_is_not_created(tokenizer, corpus, s3):
    with pytest.raises(OSError, match=r"s3://mistyped/out.*bucket does not exist"):
        encode_corpus(tokenizer, corpus, "s3://mistyped/out")
    assert "mistyped" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]


def test_a_job_on_s3_refuses_a_second_and_follows_a_dead_one(
    tokenizer, corpus, bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0.5)
    out, seconds = f"{bucket.url}/out", [True]

    def start_a_second(done, total):
        if seconds and seconds.pop():
            with pytest.raises(FileExistsError, match="another job is writing"):
                encode_corpus(tokenizer, corpus, out)

    bucket.put("out/.unfinished/claim", b"of a job that was killed")
    encode_corpus(tokenizer, corpus, out, on_progress=start_a_second)
    encode_corpus(tokenizer, corpus, tmp_path)
    assert not seconds and bucket.files("out/") == files_of(tmp_path)


@pytest.mark.parametrize("rival_has_ended", [False, True])
def test_only_one_of_two_jobs_takes_over_a_lapsed_lease(bucket, monkeypatch, rival_has_ended):
    """The rival gets in after this job's last look at the lease, and before its first write."""
    monkeypatch.setattr(claims, "MISSED_RENEWALS", 0)
    bucket.put("claim", b"of a job that was killed")
    store, path = fsspec.filesystem("s3"), f"{bucket.name}/claim"
    read = store.cat_file

    def read_and_be_overtaken(path):
        content = read(path)
        patch.undo()
        rival.enter_context(claims.leased(store, path, "out"))
        if rival_has_ended:
            rival.close()
        return content

    with ExitStack() as rival, monkeypatch.context() as patch:
        patch.setattr(store, "cat_file", read_and_be_overtaken)
        with pytest.raises(FileExistsError, match="another job"), claims.leased(store, path, "out"):
            pass
        assert list(bucket.files()) == ([] if rival_has_ended else ["claim"])


def test_a_shuffled_and_divided_job_from_s3_to_s3(tokenizer, corpus, bucket, tmp_path):
    bucket.put("corpus.jsonl", corpus.read_bytes())
    options = {"format": "megatron", "eos": True, "shuffle": 0, "validation": 0.2, "shard_bytes": 40_000}
    for out in tmp_path, f"{bucket.url}/out/":
        encode_corpus(tokenizer, f"{bucket.url}/corpus.jsonl", out, **options)
    assert bucket.files("out/") == {"corpus.jsonl": corpus.read_bytes()} | {
        f"{side}/{name}": data
        for side in ("train", "validation")
        for name, data in files_of(tmp_path / side).items()
    }
    with pytest.raises(FileNotFoundError, match="is divided"):
        TokenShards(f"{bucket.url}/out")


def test_a_mixture_is_dealt_on_s3_and_resumed(tokenizer, corpus, bucket, tmp_path):
    both, options = [corpus, corpus], {"shuffle": 0, "shard_bytes": 30_000}

    def stop(done, total):
        if done > 0.9 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encode_corpus(tokenizer, both, f"{bucket.url}/ids", on_progress=stop, **options)
    assert len(ShardFolder(f"{bucket.url}/ids").dealt_parts()) > 2
    remote = encode_corpus(tokenizer, both, f"{bucket.url}/ids", **options)
    assert remote == encode_corpus(tokenizer, both, tmp_path, **options)


def test_a_store_with_folders_and_renaming(tokenizer, corpus, tmp_path):
    """As SFTP and HDFS are, unlike S3."""
    encode_corpus(tokenizer, corpus, tmp_path / "local", **SMALL)
    for _ in range(2):
        encode_corpus(tokenizer, corpus, f"memory://{tmp_path}", **SMALL)
    memory = fsspec.filesystem("memory")
    stored = {
        name.rpartition("/")[2]: memory.cat_file(name) for name in memory.ls(str(tmp_path), detail=False)
    }
    assert stored == files_of(tmp_path / "local")


@pytest.mark.parametrize("handler", HANDLERS.values())
def test_shards_are_verified_but_not_written_over_http(tokenizer, corpus, tmp_path, handler):
    manifest = encode_corpus(tokenizer, corpus, tmp_path / "out", **SMALL)
    with web_server(tmp_path, handler) as url:
        shards = TokenShards(f"{url}/out")
        shards.verify()
        assert (len(shards), shards.manifest) == (len(DOCUMENTS), manifest)
        (tmp_path / "out/shard-000001.ids.npy").unlink()
        with pytest.raises(ValueError, match=r"damaged: shard-000001\.ids\.npy;"):
            shards.verify()
        with pytest.raises(ValueError, match="cannot be written over HTTP"):
            encode_corpus(tokenizer, corpus, f"{url}/other")
