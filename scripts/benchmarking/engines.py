"""Each library's fastest bulk call, and its transformers-style tokenizer if it has one."""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Flat(NamedTuple):
    encode: Callable[[list[str]], Any]
    rows: Callable[[Any], Any]  # `rows` turns the result into rows of ids, off the clock.


def import_engine(engine: str) -> Any:
    if engine == "tokenizers 1.0":
        sys.path.insert(0, os.environ["HFTOK_TOKENIZERS_1"])
    if engine == "ours":
        import_module("hf_tokenizers_ext.formats")
        # The package imports numba late, and only the `start` cells are meant to measure imports.
        import_module("numba")
    names = {"ours": "hf_tokenizers_ext", "stock": "tokenizers", "tokenizers 1.0": "tokenizers"}
    return import_module(names.get(engine, engine))


def flat(engine: str, folder: Path) -> Flat:
    library, file = import_engine(engine), str(folder / "tokenizer.json")
    match engine:
        case "ours":
            return Flat(library.load(folder).encode_flat, lambda result: _cut(*result))
        case "gigatoken":
            return Flat(library.Tokenizer(file).encode_batch, lambda result: result.to_list())
        case "fastokens" | "snaptokens":
            return Flat(
                library.Tokenizer.from_file(file).encode_batch_flat,
                lambda result: _cut(np.frombuffer(result[0], np.uint32), np.frombuffer(result[1], np.uint64)),
            )
        case "tokie":
            tokie = library.Tokenizer.from_json(file)
            return Flat(
                lambda lines: tokie.encode_batch_flat(lines, add_special_tokens=False),
                lambda result: _cut(result[0], np.append(0, np.cumsum(result[1], dtype=np.int64))),
            )
        case "tokenizers 1.0" | "stock":
            loaded = library.Tokenizer.from_file(file)
            encode = loaded.encode_batch_fast if engine == "stock" else loaded.compile().encode_batch
            return Flat(
                lambda lines: encode(lines, add_special_tokens=False), lambda out: [e.ids for e in out]
            )
        case "tiktoken":
            # tiktoken's batch call is slower than the loop below.
            encoding = _tiktoken_encoding(library, folder)
            return Flat(lambda lines: list(map(encoding.encode_ordinary, lines)), list)
        case "sentencepiece":
            model = library.SentencePieceProcessor(model_file=str(folder.with_suffix(".model")))
            return Flat(
                lambda lines: model.encode(lines, return_type="numpy", num_threads=os.cpu_count()), list
            )
    raise ValueError(f"unknown engine {engine!r}")


def transformers_style(engine: str, folder: Path) -> Any:
    if engine == "stock":
        return import_module("transformers").PreTrainedTokenizerFast.from_pretrained(stock_folder(folder))
    if engine == "speed_up":
        return import_engine("ours").speed_up(transformers_style("stock", folder))
    library = import_engine(engine)
    return (
        library.load(folder)
        if engine == "ours"
        else library.Tokenizer(str(folder / "tokenizer.json")).as_hf()
    )


def stock_folder(folder: Path) -> Path:
    return folder if (folder / "tokenizer.json").exists() else folder.with_name(f"{folder.name}-stock")


def _cut(ids: Any, offsets: Any) -> list[Any]:
    return [ids[start:stop] for start, stop in pairwise(offsets.tolist())]


def _tiktoken_encoding(library: Any, folder: Path) -> Any:
    from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS
    from hf_tokenizers_ext.runtime.text.byte_alphabet import unspell

    vocab = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    ranks = {unspell(token): rank for token, rank in vocab.items()}
    return library.Encoding(
        folder.name, pat_str=PATTERNS[folder.name], mergeable_ranks=ranks, special_tokens={}
    )
