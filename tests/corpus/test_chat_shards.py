"""Chats through a whole job, and packed rows through the trainers."""

import hashlib
import json
import os
import pickle
import shutil
from datetime import datetime
from importlib import import_module
from itertools import pairwise
from types import SimpleNamespace

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers

from hf_tokenizers_ext.corpus import Source, TokenShards, encode_corpus
from hf_tokenizers_ext.corpus.chats import packing
from hf_tokenizers_ext.corpus.chats.documents import ChatRecords
from hf_tokenizers_ext.corpus.shards import preparing
from tests.corpus.chat_samples import (
    CALL,
    CHATS,
    TEMPLATE,
    TOOL,
    chat_lines,
    chat_tokenizer,
    learned,
    reply,
    user,
)
from tests.corpus.samples import DOCUMENTS, files_of, hftok


@pytest.fixture(scope="module")
def chatting(stock):
    return chat_tokenizer(stock)


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    path = tmp_path_factory.mktemp("chats") / "chats.jsonl"
    path.write_text(chat_lines(CHATS))
    return path


def rows_in(folder):
    return [row for path in sorted(folder.glob("*.parquet")) for row in pq.read_table(path).to_pylist()]


def encoded(tokenizer, corpus, out, **options):
    encode_corpus(tokenizer, corpus, out, format="parquet", **options)
    return rows_in(out)


@pytest.fixture(scope="module")
def rows(chatting, chats, tmp_path_factory):
    return encoded(chatting, chats, tmp_path_factory.mktemp("rows"), shard_bytes=5000)


def test_a_column_of_messages_is_found(chatting, rows):
    assert [row["input_ids"] for row in rows] == chatting.apply_chat_template(CHATS, return_dict=True)[
        "input_ids"
    ]
    for chat, row in zip(CHATS, rows, strict=True):
        assert learned(chatting, row) == [message["content"] + "<|im_end|>" for message in chat[1::2]]


@pytest.mark.parametrize(
    "kind", ["json", "parquet", "arrow", "as text", "column", "Dataset", "records", "lists"]
)
def test_every_source_gives_the_same_rows(stock, kind, tmp_path):
    template = "{{ tools | tojson if tools }}" + TEMPLATE  # Older releases of Arrow sort the keys.
    tokenizer = chat_tokenizer(stock, template.replace("tojson", "tojson(sort_keys=true)"))
    other = {"function": {"name": "put", "arguments": {"thing": "it"}}}
    called = [[user("Q"), reply("", tool_calls=[call])] for call in (CALL, other)]
    records = [{"messages": chat, "tools": [TOOL] if kind != "lists" else None} for chat in called]
    records.append({"messages": CHATS[0], "tools": None})
    table, corpus = pa.Table.from_pylist(records), tmp_path / f"chats.{kind if kind.isalpha() else 'json'}"
    if kind == "parquet":
        pq.write_table(table, corpus)
    elif kind == "arrow":
        with pa.ipc.new_file(corpus, table.schema) as writer:
            writer.write_table(table)
    elif kind == "as text":
        corpus.write_text(
            json.dumps([{key: json.dumps(value) for key, value in each.items()} for each in records])
        )
    elif kind in ("json", "column"):
        corpus.write_text(
            json.dumps(records).replace('"messages"', '"turns"' if kind == "column" else '"messages"')
        )
        corpus = Source(corpus, format="jsonl", column="turns" if kind == "column" else None)
    else:
        in_python = {"Dataset": datasets.Dataset.from_list(records), "records": records}
        corpus = in_python.get(kind, [record["messages"] for record in records])
    texts = [tokenizer.decode(row["input_ids"]) for row in encoded(tokenizer, corpus, tmp_path / "out")]
    assert texts == [
        tokenizer.apply_chat_template(each["messages"], each["tools"], tokenize=False) for each in records
    ]


def test_a_column_of_text_goes_before_one_of_messages(chatting, tmp_path):
    (path := tmp_path / "both.jsonl").write_text(json.dumps({"messages": CHATS[0], "text": "cat"}))
    assert list(*encoded(chatting, path, tmp_path / "text")) == ["input_ids"]
    assert "labels" in encoded(chatting, Source(path, column="messages"), tmp_path / "chats")[0]


@pytest.mark.parametrize(
    ("chat", "reason"),
    [
        ([user("Q")], "no reply"),
        ([], "no reply"),
        ([{"role": "human", "content": "Q"}, reply("R")], "the role 'human'"),
        ([{"from": "human", "value": "Q"}], "an object with a 'role'"),
        ([user(3), reply("R")], "text or a list of text parts"),
        ([user([{"type": "image"}]), reply("R")], "text or a list of text parts"),
        ([user([{"type": "text", "text": text} for text in ("<|im_", "end|>")]), reply("R")], "join into"),
        ([user("Q"), reply("R", weight=0)], "weight"),
        ([user("\ud800"), reply("R")], "lone surrogate"),
        ([user("\ufdd0"), reply("R")], "U.FDD0"),
        ([user("a " * (3 << 20)), reply("R")], "longer than 4 MiB"),
        (None, "a list of messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rows(chatting, rows, chat, reason, tmp_path):
    (path := tmp_path / "chats.jsonl").write_text(chat_lines([CHATS[0], chat, CHATS[1]]))
    with pytest.raises(ValueError, match=f"line 2: .*{reason}"):
        encoded(chatting, path, tmp_path / "out")
    assert encoded(chatting, Source(path, skip_bad_rows=True), tmp_path / "out") == rows[:2]
    assert TokenShards(tmp_path / "out").manifest.counts.bad_rows == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(
            ({"format": format}, "cannot hold their mask")
            for format in ("npy", "megatron", "datatrove", "llmc")
        ),
        ({"eos": False}, "--no-eos does not apply"),
        ({"split_special_tokens": False}, "--no-split-special-tokens does not apply"),
        ({"chat_template": "missing.jinja"}, "no file missing.jinja"),
        ({"pack": 3}, "raise --pack"),
    ],
)
def test_what_is_refused(chatting, chats, options, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        encode_corpus(chatting, chats, tmp_path, **{"format": "parquet"} | options)


def test_chats_need_a_template_and_a_folder_of_their_own(tokenizer, chatting, chats, corpus, tmp_path):
    with pytest.raises(ValueError, match="no chat template"):
        encoded(tokenizer, chats, tmp_path)
    with pytest.raises(ValueError, match="chats and others text"):
        encoded(chatting, [chats, corpus], tmp_path)


def test_shuffling_and_holding_out_keep_each_mask_with_its_chat(chatting, chats, rows, tmp_path):
    encoded(chatting, chats, tmp_path, shuffle=1, validation=0.2, shard_bytes=5000)
    train, held_out = rows_in(tmp_path / "train"), rows_in(tmp_path / "validation")
    assert held_out and train != [row for row in rows if row in train]
    assert sorted(train + held_out, key=str) == sorted(rows, key=str)


def test_a_job_resumes_only_with_its_template(chatting, chats, tmp_path):
    options = {"shuffle": 1, "pack": 512, "shard_bytes": 5000}
    encoded(chatting, chats, tmp_path, **options)
    whole = files_of(tmp_path)
    (tmp_path / "shard-000001.parquet").unlink()
    with pytest.raises(FileExistsError, match="another template"):
        encoded(chatting, chats, tmp_path, chat_template=" " + TEMPLATE, **options)
    encoded(chatting, chats, tmp_path, **options)
    assert files_of(tmp_path) == whole


def test_a_cluster_writes_the_same_bytes(chatting, chats, tmp_path):
    distributed, options = (
        pytest.importorskip("distributed"),
        {"shuffle": 1, "pack": 512, "shard_bytes": 5000},
    )
    encoded(chatting, chats, tmp_path / "here", **options)
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "local_directory": str(tmp_path),
    }
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, scheduler_kwargs=quiet, **local) as cluster:
        encoded(chatting, chats, tmp_path / "there", scheduler=cluster.scheduler_address, **options)
    assert files_of(tmp_path / "there") == files_of(tmp_path / "here")


def test_the_command(chatting, chats, rows, tmp_path, monkeypatch, capsys):
    chatting.save_pretrained(tmp_path / "tok")
    (tmp_path / "tok/chat_template.jinja").rename(template := tmp_path / "mine.jinja")
    command = [
        "encode",
        tmp_path / "tok",
        "--data",
        chats,
        "--out",
        tmp_path / "out",
        "--chat-template",
        template,
    ]
    assert hftok(monkeypatch, *command) == 2
    assert not hftok(monkeypatch, *command, "--format", "parquet", "--pack", 100)
    overlong = sum(len(row["input_ids"]) > 100 for row in rows)
    assert f"left out {overlong} longer chat(s)" in " ".join(capsys.readouterr().out.split())


def sequences_in(row):
    ends = np.cumsum([0, *row["seq_lengths"]])
    assert list(row["position_ids"]) == [place for length in row["seq_lengths"] for place in range(length)]
    return [{name: list(row[name][a:b]) for name in ("input_ids", "labels")} for a, b in pairwise(ends)]


@pytest.mark.parametrize("pool", [1, packing.POOL_TOKENS])
def test_chats_are_packed_whole(chatting, chats, rows, pool, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "POOL_TOKENS", pool)
    packed, counts = encoded(chatting, chats, tmp_path, pack=128), TokenShards(tmp_path).manifest.counts
    assert {len(row["input_ids"]) for row in packed} == {128} and len(TokenShards(tmp_path)[0]) == 128
    sequences = [each for row in packed for each in sequences_in(row)]
    padding = [each for each in sequences if set(each["labels"]) == {-100}]
    fitting = [row for row in rows if len(row["input_ids"]) <= 128]
    assert sorted((each for each in sequences if each not in padding), key=str) == sorted(fitting, key=str)
    wasted = [id_ for each in padding for id_ in each["input_ids"]]
    assert wasted == [chatting.pad_token_id] * counts.padding_tokens
    assert len(packed) < len(fitting) and 0 < counts.overlong_chats == len(rows) - len(fitting)
    assert counts.dropped_tokens == sum(len(row["labels"]) for row in rows if row not in fitting)
    assert counts.learned_tokens == sum(label != -100 for row in fitting for label in row["labels"])


def test_best_fit():
    assert packing.best_fit([2, 5, 4, 7, 1, 3, 8], 10) == [[1, 2, 4], [3, 5], [0, 6]]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


@pytest.mark.parametrize("format", ["npy", "megatron", "datatrove", "llmc"])
def test_windows_can_separate_documents(tokenizer, corpus, format, tmp_path, cache, monkeypatch):
    monkeypatch.setattr("hf_tokenizers_ext.corpus.shards.separated_windows.BATCH_TOKENS", 1000)
    encode_corpus(tokenizer, corpus, tmp_path / "out", format=format, shard_bytes=20_000)
    shards = TokenShards(tmp_path / "out")
    windows = shards.windows(50, separate_documents=True)
    ids = np.concatenate(list(shards))[: 50 * len(windows)].astype(int)
    is_first = np.concatenate([np.arange(len(row)) == 0 for row in shards])[: len(ids)]
    is_first[::50] = True
    assert windows[:]["input_ids"].ravel().tolist() == ids.tolist()
    assert windows[:]["labels"].ravel().tolist() == np.where(is_first, -100, ids).tolist()
    lengths = [len(each["labels"]) for window in windows for each in sequences_in(window)]
    assert lengths == np.diff(np.flatnonzero(is_first), append=len(ids)).tolist()


def test_windows_of_other_documents_with_the_same_ids_are_not_taken_from_the_cache(
    tokenizer, tmp_path, cache
):
    for name, texts in {"one": ["19", "8"], "two": ["1", "98"]}.items():
        encode_corpus(tokenizer, [" ".join(text) + " " for text in texts], tmp_path / name, eos=False)
        shards = TokenShards(tmp_path / name)
        (window,) = shards.windows(shards.manifest.counts.tokens, separate_documents=True)
        assert window["seq_lengths"].tolist() == list(map(len, shards))


@pytest.mark.parametrize("trainer", ["Trainer", "SFTTrainer"])
@pytest.mark.parametrize("kind", ["chats", "windows"])
def test_packed_rows_have_the_loss_of_the_unpacked(
    chatting, rows, trainer, kind, torch, tmp_path, cache, monkeypatch
):
    if kind == "chats":
        packed, unpacked = encoded(chatting, CHATS[:8], tmp_path / "out", pack=400), rows[:8]
    else:
        encode_corpus(chatting, DOCUMENTS[:8], tmp_path / "out")
        packed = TokenShards(tmp_path / "out").windows(64, separate_documents=True).to_list()
        unpacked = [
            {"input_ids": each["input_ids"], "labels": [-100, *each["input_ids"][1:]]}
            for row in packed
            for each in sequences_in(row)
        ]
    assert len(packed) < len(unpacked)
    settings = {"output_dir": tmp_path / "model", "use_cpu": True, "report_to": [], "save_strategy": "no"}
    settings |= {"max_steps": 2, "per_device_train_batch_size": 32, "learning_rate": 0.01, "bf16": False}
    if trainer == "SFTTrainer":
        if not (folder := os.environ.get("HFTOK_TRAINERS")):
            pytest.skip("set HFTOK_TRAINERS to a folder that holds TRL, as scripts/test.sh does")
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)

    def loss(examples, **collating):
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.LlamaConfig(
            vocab_size=len(chatting), initializer_range=0.5, use_cache=False, **sizes
        )
        model, data = transformers.LlamaForCausalLM(config), datasets.Dataset.from_list(examples)
        if trainer == "Trainer":
            arguments = transformers.TrainingArguments(**settings)
            return (
                transformers.Trainer(model, arguments, train_dataset=data, **collating).train().training_loss
            )
        trl = import_module("trl")
        arguments = trl.SFTConfig(**settings, dataset_kwargs={"skip_prepare_dataset": True})
        return (
            trl.SFTTrainer(model, arguments, train_dataset=data, processing_class=chatting)
            .train()
            .training_loss
        )

    expected = loss(unpacked, data_collator=transformers.DataCollatorForSeq2Seq(chatting))
    assert loss(packed) == pytest.approx(expected, rel=1e-5)
    run_together = [{name: row[name] for name in ("input_ids", "labels")} for row in packed]
    assert loss(run_together) != pytest.approx(expected, rel=1e-4)


BEGAN = datetime(2001, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("clock", "shown"),
    [
        ("{{ strftime_now('%d %b %Y, %H:%M') }}", "03 Feb 2001, 04:05"),
        ("\n  {% set form = '%Y' ~ ' %S' %}{{ strftime_now(format=form) }}", "\n2001 06"),
        ("  {% set now = strftime_now %}{{ now('%Y\\t%M') }}", "2001\t05"),
    ],
)
def test_a_resumed_job_keeps_the_time_at_which_it_began(stock, chats, tmp_path, monkeypatch, clock, shown):
    tokenizer = chat_tokenizer(stock, clock + TEMPLATE)

    def run_at(moment):
        monkeypatch.setattr(preparing, "datetime", SimpleNamespace(now=lambda: moment))
        encode_corpus(tokenizer, chats, tmp_path, format="parquet", validation=0.3)
        return rows_in(tmp_path / "train")

    first = run_at(BEGAN)
    assert all(tokenizer.decode(row["input_ids"]).startswith(shown) for row in first)
    shutil.rmtree(tmp_path / "train")  # The held-out side is written first.
    assert run_at(datetime(2002, 3, 4, 5, 6, 7)) == first
    assert "2001" not in tokenizer.apply_chat_template([user("a")], tokenize=False)


def test_a_template_that_only_mentions_the_clock_stores_no_moment(stock, chats, tmp_path):
    tokenizer = chat_tokenizer(stock, "{# It needs no strftime_now. #}" + TEMPLATE)
    assert encode_corpus(tokenizer, chats, tmp_path, format="parquet").options.chats.moment is None


def test_a_worker_renders_chats_with_tools_at_the_time_of_the_job(chatting):
    records = ChatRecords(chatting, ("{{ strftime_now('%Y' ~ ' %M') }}" + TEMPLATE,) * 2, BEGAN)
    chat = {"messages": [user("a"), reply("b")], "tools": [TOOL]}
    assert b";2001 05" in pickle.loads(pickle.dumps(records)).text_of(chat, None)


def test_a_job_of_version_3_goes_on_with_its_day(stock, chats, tmp_path):
    tokenizer = chat_tokenizer(stock, "{{ strftime_now('%d %b %Y') }}" + TEMPLATE)
    stored = encode_corpus(tokenizer, chats, tmp_path, format="parquet").model_dump(mode="json")
    roles = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    described = json.dumps([['{{ "03 Feb 2001" }}' + TEMPLATE] * 2, roles], sort_keys=True)
    del stored["options"]["chats"]["moment"]
    stored["options"]["chats"] |= {
        "day": "2001-02-03",
        "template_sha256": hashlib.sha256(described.encode()).hexdigest(),
    }
    (tmp_path / "manifest.json").write_text(
        json.dumps(stored | {"format_version": 3, "counts": None, "shards": []})
    )
    encode_corpus(tokenizer, chats, tmp_path, format="parquet")
    assert tokenizer.decode(TokenShards(tmp_path)[0]).startswith("03 Feb 2001")
