"""Several sources in one job: their figures, their shares of a budget, and a shuffle that mixes them."""

import gzip
import json
from collections import Counter
from functools import partial
from itertools import chain

import pytest
import yaml

from hf_tokenizers_ext import TokenShards
from hf_tokenizers_ext.corpus import Source, count_corpus, encode_corpus
from hf_tokenizers_ext.corpus.shards import dealing, documents, job, long_documents, shuffling
from hf_tokenizers_ext.corpus.shards.manifest import DealtPart, Pile
from tests.corpus.chat_samples import CHATS, chat_lines, chat_tokenizer
from tests.corpus.samples import DOCUMENTS, files_of, hftok, json_lines

TEXTS = {"en": [f"en {text}" for text in DOCUMENTS], "ja": [f"ja {text}" for text in DOCUMENTS[:150]]}
SHUFFLED = {"shuffle": 1, "shard_bytes": 3000}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Three compressed files in each of two languages."""
    folder = tmp_path_factory.mktemp("private")
    for language, texts in TEXTS.items():
        for number in range(3):
            (folder / f"{language}{number}.jsonl.gz").write_bytes(
                gzip.compress(json_lines(texts[number::3]) + b"\n")
            )
    return [Source(folder / f"{language}*.gz") for language in TEXTS]


@pytest.fixture(scope="module")
def saved(tokenizer, tmp_path_factory):
    tokenizer.save_pretrained(folder := tmp_path_factory.mktemp("tok"))
    return folder


def figures(stock, texts):
    tokens = sum(len(encoding) + 1 for encoding in stock.encode_batch(texts))
    return {"documents": len(texts), "text_bytes": len("".join(texts).encode()), "tokens": tokens}


def texts_by_shard(stock, folder):
    shards = TokenShards(folder)
    texts = iter(stock.decode_batch([row.tolist() for row in shards]))
    return [[next(texts) for _ in range(shard.counts.rows)] for shard in shards.manifest.shards]


@pytest.mark.parametrize("options", [{}, {"shuffle": 1}, SHUFFLED, {"pack": 100}])
def test_the_manifest_has_the_figures_of_each_source(tokenizer, stock, sources, tmp_path, options):
    weighed = [sources[0], Source(sources[1].path, weight=2)]
    manifest = encode_corpus(tokenizer, weighed, tmp_path, **options)
    expected = [figures(stock, TEXTS["en"]), figures(stock, TEXTS["ja"] * 2)]
    assert [dict(source.counts) for source in manifest.sources] == expected
    assert list(map(dict, count_corpus(tokenizer, weighed))) == expected
    assert manifest.counts.blank_rows == 6
    assert not any(b"private" in content for content in files_of(tmp_path).values())


def test_chats_are_counted_as_they_are_encoded(stock, tmp_path):
    (path := tmp_path / "chats.jsonl").write_text(chat_lines(CHATS))
    chatting, both = chat_tokenizer(stock), [Source(path), Source(path, weight=2)]
    manifest = encode_corpus(chatting, both, tmp_path / "out", format="parquet", **SHUFFLED)
    tokens = sum(map(len, chatting.apply_chat_template(CHATS, return_dict=True)["input_ids"]))
    assert [source.counts for source in manifest.sources] == count_corpus(chatting, both)
    assert [source.counts.tokens for source in manifest.sources] == [tokens, 2 * tokens]


@pytest.mark.parametrize("held_bytes", [1500, 1 << 20])
@pytest.mark.parametrize("is_one_source", [False, True])
def test_every_shard_has_its_part_of_each_language(
    tokenizer, stock, sources, tmp_path, monkeypatch, held_bytes, is_one_source
):
    monkeypatch.setattr(shuffling, "HELD_BYTES", held_bytes)
    corpus = sources[0].path.replace("en*", "*") if is_one_source else sources
    encode_corpus(tokenizer, corpus, tmp_path, **SHUFFLED)
    shards = texts_by_shard(stock, tmp_path)
    assert len(shards) > 3 and Counter(chain(*shards)) == Counter(chain(*TEXTS.values()))
    for texts in shards:
        assert sum(text.startswith("ja") for text in texts) / len(texts) == pytest.approx(0.2, abs=0.05)
        assert {text[:2] for text in texts[: len(texts) // 3]} == {"en", "ja"}


def test_the_piles_of_a_large_corpus_do_not_grow_as_its_square(tokenizer, stock, tmp_path, monkeypatch):
    piles, hands_of = [], dealing.hands_of
    monkeypatch.setattr(dealing, "STRETCHES", 2)
    monkeypatch.setattr(dealing, "hands_of", lambda *call: piles.extend(hands_of(*call)) or piles)
    for language, texts in TEXTS.items():
        (tmp_path / f"{language}.jsonl").write_bytes(json_lines(texts))
    encode_corpus(tokenizer, sorted(tmp_path.iterdir()), tmp_path / "out", **SHUFFLED)
    assert len(piles) > 20 and max(len(hand.piles) for hand in piles) < 12
    assert all(
        {text[:2] for text in texts} == {"en", "ja"} for texts in texts_by_shard(stock, tmp_path / "out")
    )


def test_the_short_last_loads_of_equal_parts_do_not_starve_a_shard():
    loads, skipped = [[Pile(0, 0, size)] for size in (100, 100, 100, 1)], {"blank_rows": 0, "bad_rows": 0}
    dealt = [DealtPart(number=number, source=0, size=0, loads=loads, **skipped) for number in range(32)]
    sizes = [sum(pile.text_bytes for _, pile in hand.piles) for hand in dealing.hands_of(dealt, 8, 0)]
    assert max(sizes) - min(sizes) <= 100


def test_long_documents_are_dealt_too(tokenizer, stock, sources, tmp_path, monkeypatch):
    for module in (documents, long_documents):
        monkeypatch.setattr(module, "LONG_BYTES", 2000)
    monkeypatch.setattr(dealing, "BATCH_BYTES", 501)
    (tmp_path / "long.txt").write_text(long := " ".join(DOCUMENTS[:60]), encoding="utf-8")
    corpus = [sources[1], Source(tmp_path / "long.txt", weight=2)]
    manifest = encode_corpus(tokenizer, corpus, tmp_path / "out", **SHUFFLED)
    assert Counter(chain(*texts_by_shard(stock, tmp_path / "out"))) == Counter([*TEXTS["ja"], long, long])
    assert dict(manifest.sources[1].counts) == figures(stock, [long, long])


def interrupted(run, out, after):
    def stop(done, total):
        if done > after * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(out, on_progress=stop)


def test_a_resumed_job_deals_again_only_what_is_lost(tokenizer, sources, tmp_path, monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "1")
    run = partial(encode_corpus, tokenizer, sources, **SHUFFLED)
    run(tmp_path / "whole")
    interrupted(run, out := tmp_path / "resumed", 0.9)
    (out / ".unfinished/dealt/1.piles").write_bytes(b"cut")
    dealt, deal_part = [], dealing.deal_part
    monkeypatch.setattr(
        dealing, "deal_part", lambda job, deal: dealt.append(deal.part.number) or deal_part(job, deal)
    )
    run(out)
    assert dealt == [1] and files_of(out) == files_of(tmp_path / "whole")
    (out / "shard-000002.ids.npy").unlink()
    run(out)
    assert files_of(out) == files_of(tmp_path / "whole")


def test_a_job_that_began_in_one_pass_ends_so(tokenizer, sources, tmp_path, monkeypatch):
    """Earlier releases shuffled any corpus in one pass, and kept no figures for a source."""
    run = partial(encode_corpus, tokenizer, sources, validation=0.4, shuffle=1, shard_bytes=1000)
    with monkeypatch.context() as patch:
        patch.setattr(job, "needs_dealing", lambda *_: False)
        run(tmp_path)
    before = {name: content for name, content in files_of(tmp_path / "validation").items() if "shard" in name}
    stored = json.loads((path := tmp_path / "validation/manifest.json").read_text())
    for record, key in (stored["options"], "dealt"), *((shard, "sources") for shard in stored["shards"]):
        del record[key]
    path.write_text(json.dumps(stored))
    for path in [*(tmp_path / "train").iterdir(), tmp_path / "validation/shard-000000.ids.npy"]:
        path.unlink()
    run(tmp_path)
    train, held = (TokenShards(tmp_path / side) for side in ("train", "validation"))
    assert before.items() < files_of(tmp_path / "validation").items() and len(train) + len(held) == 750
    assert len(held.manifest.shards) > 1 and held.manifest.sources[0].counts is None


def test_a_cluster_and_a_remote_folder_get_the_same_bytes(tokenizer, sources, tmp_path):
    distributed, fsspec = pytest.importorskip("distributed"), pytest.importorskip("fsspec")
    options = {"shares": [1, 1], "total_tokens": 30_000, "validation": 0.1, "keep": "text", **SHUFFLED}
    run = partial(encode_corpus, tokenizer, sources, **options)
    manifest = run(tmp_path / "local")
    with distributed.LocalCluster(
        n_workers=2,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path / "work"),
    ) as cluster:
        run(tmp_path / "dask", scheduler=cluster.scheduler_address)
    assert files_of(tmp_path / "dask") == files_of(tmp_path / "local")
    assert run("memory://mixture") == manifest
    fsspec.filesystem("memory").rm("/mixture", recursive=True)


def test_shares_of_a_budget_are_met_and_counted_once(tokenizer, sources, tmp_path, monkeypatch):
    run = partial(encode_corpus, tokenizer, sources, tmp_path, shares=[25, 75], validation=0.3, **SHUFFLED)
    manifest = run(total_tokens=40_000)
    assert [source.counts.tokens for source in manifest.sources] == pytest.approx([10_000, 30_000], rel=0.06)
    monkeypatch.setattr(job, "count_sources", None)
    assert run(total_tokens=40_000) == manifest
    with pytest.raises(FileExistsError, match="another total of tokens"):
        run(total_tokens=50_000)


def test_the_commands_take_a_mixture(saved, stock, sources, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mix.yaml").write_text(yaml.dump([sources[0].path, {"path": sources[1].path, "weight": 3}]))
    assert hftok(monkeypatch, "count", saved, "--sources", "mix.yaml") == 0
    *lines, total = capsys.readouterr().out.splitlines()
    assert list(files_of(tmp_path)) == ["mix.yaml"] and total.startswith("total: 1,050 documents")
    expected = "450 documents, {text_bytes:,} bytes, {tokens:,} tokens".format(
        **figures(stock, TEXTS["ja"] * 3)
    )
    assert lines[1].startswith(f"{sources[1].path}: {expected} (")
    assert hftok(monkeypatch, "encode", saved, "--sources", "mix.yaml", "--out", "a") == 0
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[1:3]] == lines

    shares = yaml.dump({"data": [{"path": source.path, "share": 0.5} for source in sources]})
    (tmp_path / "mix.yaml").write_text(f"tokens: 2e4\n{shares}")
    assert hftok(monkeypatch, "count", saved, "--sources", "mix.yaml") == 0
    assert f"takes {1e4 / figures(stock, TEXTS['ja'])['tokens']:.4g} times" in capsys.readouterr().out
    assert hftok(monkeypatch, "encode", saved, "--sources", "mix.yaml", "--out", "b") == 0
    assert TokenShards("b").manifest.counts.tokens == pytest.approx(20_000, rel=0.06)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a list of sources"),
        ("sources: [a.txt]", "no `sources`"),
        ("[{path: a.txt, wieght: 2}]", "source 1: wieght"),
        ("[{path: a.txt, share: 1}]", "needs a total of tokens"),
        ("{tokens: 9, data: [{path: a.txt, share: 1}, b.txt]}", "a share for every source"),
        ("{tokens: 9, data: [{path: a.txt, share: 1, weight: 2}]}", "either weights or shares"),
        ("{tokens: 9, data: [{path: a.txt, share: 0}]}", "must be positive"),
        ("{tokens: 10B, data: [{path: a.txt, share: 1}]}", "tokens: Input should be a valid number"),
        ("{tokens: 9, data: [{path: a.txt, share: 1}]}", "a.txt has 0 tokens"),
    ],
)
def test_a_mistake_in_a_mixture_gets_one_line(saved, tmp_path, monkeypatch, capsys, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mix.yaml").write_text(text)
    (tmp_path / "a.txt").write_text("\n")
    assert hftok(monkeypatch, "encode", saved, "--sources", "mix.yaml", "--out", "out") == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()
