"""The corpora and the vocabularies, laid out in one folder in the form that each library reads."""

import json
import lzma
import shutil
import sysconfig
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import load, train

from .timing import read_lines
from .vocabularies import SUPERWORDS

_MEGABYTE = 10**6
_LONGEST_SOURCE_FILE = 2 * _MEGABYTE
_FAMILIES = {"DeepSeek V3": "deepseek-v3", "Mistral": "mistral-v0.3", "Gemma": "gemma-4", "CLIP": "clip"}
_ON_CL100K = {
    "Qwen 3.5": {
        "normalizer": "nfc",
        "pattern": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
        r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    },
    # Unlike every published pattern, even on ASCII: words keep their hyphens, and digits go in pairs.
    "novel pattern": {
        "pattern": r" ?\p{L}+(?:[-']\p{L}+)*| ?\p{N}{1,2}| ?[^\s\p{L}\p{N}]{1,4}|\s*[\r\n]|\s+(?!\S)|\s+"
    },
}


def prepare(data: Path, manual: Path, mistral_common: Path, folder: Path) -> None:
    if (folder / "ready").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    _write_corpora(data, manual, folder)
    _write_vocabularies(data, mistral_common, folder)
    (folder / "ready").touch()


def prepare_large(archive: Path, folder: Path) -> None:
    """The 900 MB of Linux's source, one document for each file, in three formats."""
    if (packed := folder / "linux.jsonl.zst").exists():
        return
    documents = list(_source_files(archive))
    pq.write_table(pa.table({"text": documents}), folder / "linux.parquet", row_group_size=2000)
    unfinished = packed.with_suffix(".part")
    with (
        (folder / "linux.jsonl").open("wb") as plain,
        pa.CompressedOutputStream(str(unfinished), "zstd") as compressed,
    ):
        for document in documents:
            plain.write(row := json.dumps({"text": document}).encode() + b"\n")
            compressed.write(row)
    unfinished.rename(packed)


def _source_files(archive: Path) -> Iterator[str]:
    """The folders `asic_reg` hold generated tables of registers, which are unlike any other text."""
    with tarfile.open(archive, "r|xz") as members:
        for member in members:
            is_wanted = member.isfile() and 0 < member.size < _LONGEST_SOURCE_FILE
            if is_wanted and "/asic_reg/" not in member.name and (file := members.extractfile(member)):
                with suppress(UnicodeDecodeError):
                    yield file.read().decode()


def _write_corpora(data: Path, manual: Path, folder: Path) -> None:
    shutil.copyfile(data / "corpora/enwiki.txt", folder / "English.txt")
    shutil.copyfile(data / "corpora/aozora.txt", folder / "Japanese.txt")
    library = Path(sysconfig.get_path("stdlib"))
    sources = (path for path in sorted(library.rglob("*.py")) if "site-packages" not in path.parts)
    code = "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in sources)
    (folder / "code.txt").write_text(code, encoding="utf-8")

    pages = (path for path in sorted(manual.rglob("*.rst.txt")) if "translations" not in path.parts)
    (folder / "manual.txt").write_text("\n".join(path.read_text("utf-8") for path in pages), encoding="utf-8")

    lines = read_lines(folder / "English.txt")
    rows = "".join(json.dumps({"text": line}) + "\n" for line in lines)
    (folder / "English.jsonl").write_text(rows, encoding="utf-8")
    pq.write_table(pa.table({"text": lines}), folder / "English.parquet", row_group_size=10_000)
    for megabytes in 100, 1000:  # These files repeat their text, so they serve only to measure memory.
        with (folder / f"{megabytes}MB.jsonl").open("w", encoding="utf-8") as file:
            file.writelines([rows] * round(megabytes * _MEGABYTE / len(rows)))


def _published(name: str) -> Path:
    """Fetched file by file. `load(name)` would list the repository, which not every mirror can do."""
    paths = [
        hf_hub_download(name, file) for file in ("tokenizer.json", "tokenizer_config.json", "config.json")
    ]
    return Path(paths[0]).parent


def _write_vocabularies(data: Path, mistral_common: Path, folder: Path) -> None:
    # Special tokens are left out, because their ids leave gaps that fastokens refuses.
    for name in "cl100k", "o200k":
        load(data / f"vocab/{name}_base.tiktoken", pattern=name, special_tokens={}).save_pretrained(
            folder / name
        )
    sources = {
        "gpt2": _published("openai-community/gpt2"),
        "BERT": _published("google-bert/bert-base-uncased"),
        "mBERT": _published("google-bert/bert-base-multilingual-cased"),
        "unigram": data / "plamo-format",
        "SmolLM2": _published("HuggingFaceTB/SmolLM2-135M-Instruct"),
        "T5": _published("google-t5/t5-small"),
        "XLM-R": _published("FacebookAI/xlm-roberta-base"),
        "Tekken": mistral_common / "mistral_common/data/tekken_240718.json",
    }
    for name, file in _FAMILIES.items():
        sources[name] = unpacked = folder / f"{file}.json"
        unpacked.write_bytes(lzma.decompress((data / f"families/{file}.json.xz").read_bytes()))
    for name, source in sources.items():
        load(source).save_pretrained(folder / name)
    train(SUPERWORDS.replace(data=folder / "English.txt")).save_pretrained(folder / "superwords")
    cl100k = load(folder / "cl100k")
    for name, options in _ON_CL100K.items():
        cl100k.with_model(replace(cl100k.model, **options)).save_pretrained(folder / name)
    shutil.copyfile(data / "vocab/llm-jp-100k.model", folder / "unigram.model")

    unigram = load(folder / "unigram").model
    stock = Tokenizer(models.Unigram(list(zip(unigram.pieces, unigram.scores, strict=True)), 0, True))
    stock.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    PreTrainedTokenizerFast(tokenizer_object=stock).save_pretrained(folder / "unigram-stock")
