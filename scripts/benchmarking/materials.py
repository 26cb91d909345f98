"""The corpora and the vocabularies, laid out in one folder in the form that each library reads."""

import json
import shutil
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import load

from .timing import read_lines

_MEGABYTE = 10**6


def prepare(data: Path, folder: Path) -> None:
    if (folder / "ready").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    _write_corpora(data, folder)
    _write_vocabularies(data, folder)
    (folder / "ready").touch()


def _write_corpora(data: Path, folder: Path) -> None:
    shutil.copyfile(data / "corpora/enwiki.txt", folder / "English.txt")
    shutil.copyfile(data / "corpora/aozora.txt", folder / "Japanese.txt")
    library = Path(sysconfig.get_path("stdlib"))
    sources = (path for path in sorted(library.rglob("*.py")) if "site-packages" not in path.parts)
    code = "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in sources)
    (folder / "code.txt").write_text(code, encoding="utf-8")

    lines = read_lines(folder / "English.txt")
    rows = "".join(json.dumps({"text": line}) + "\n" for line in lines)
    (folder / "English.jsonl").write_text(rows, encoding="utf-8")
    pq.write_table(pa.table({"text": lines}), folder / "English.parquet", row_group_size=10_000)
    for megabytes in 100, 1000:  # repeated text, so these serve to measure memory only
        with (folder / f"{megabytes}MB.jsonl").open("w", encoding="utf-8") as file:
            file.writelines([rows] * round(megabytes * _MEGABYTE / len(rows)))


def _write_vocabularies(data: Path, folder: Path) -> None:
    for name in "cl100k", "o200k":  # without special tokens, whose ids leave gaps that fastokens refuses
        load(data / f"vocab/{name}_base.tiktoken", pattern=name, special_tokens={}).save_pretrained(
            folder / name
        )
    sources = {
        "gpt2": "openai-community/gpt2",
        "BERT": "google-bert/bert-base-uncased",
        "mBERT": "google-bert/bert-base-multilingual-cased",
        "unigram": data / "plamo-format",
    }
    for name, source in sources.items():
        load(source).save_pretrained(folder / name)
    shutil.copyfile(data / "vocab/llm-jp-100k.model", folder / "unigram.model")

    unigram = load(folder / "unigram").model
    stock = Tokenizer(models.Unigram(list(zip(unigram.pieces, unigram.scores, strict=True)), 0, True))
    stock.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    PreTrainedTokenizerFast(tokenizer_object=stock).save_pretrained(folder / "unigram-stock")
