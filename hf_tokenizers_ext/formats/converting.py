"""Import and export. Each is checked against the other library before anything is written."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from transformers import PreTrainedTokenizerFast

from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.folder.files import write_files
from . import gguf_format, plamo_format, sentencepiece_format, tiktoken_format, tokenizers_format
from .comparison import Comparison, Counterpart, compare, sample_lines
from .gguf_model import ModelFolder, require_converter, run_converter
from .loading import ALLOW_DIFFERENT_IDS, load, read
from .locating import locate
from .own import require_own
from .settings import declared_class_name, stock_class

if TYPE_CHECKING:
    from ..corpus.reading import Corpus

_WRITERS = {
    "tokenizers": tokenizers_format.write,
    "tiktoken": tiktoken_format.write,
    "plamo": plamo_format.write,
    "sentencepiece": sentencepiece_format.write,
    "gguf": gguf_format.write,
}


def import_tokenizer(
    source: str | Path,
    out: str | Path,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    revision: str | None = None,
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
    remote_code: bool = True,
) -> Comparison:
    """Save what `load` reads from `source` as a self-contained folder.

    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    if Path(out).exists() and not Path(out).is_dir():
        raise NotADirectoryError(f"{out} is a file; name a folder to save the tokenizer in")
    tokenizer, original = read(source, pattern, special_tokens, revision, {}, allow_different_ids)
    comparison = _check(tokenizer, original, data, allow_different_ids)
    departures = _departures(
        tokenizer, locate(source, revision), None if isinstance(data, Iterator) else data
    )
    tokenizer.save_pretrained(out, remote_code=remote_code)
    return replace(comparison, caveats=(*comparison.caveats, *departures))


def _departures(tokenizer: PipelineTokenizer, folder: Path, data: "Corpus | None") -> list[str]:
    """A model's class may build another pipeline than its file has, which is worth a warning."""
    if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model")):
        return []
    if stock_class(declared_class_name(folder)) in (None, PreTrainedTokenizerFast):
        return []
    from transformers import AutoTokenizer  # brings torch, if it is installed

    try:
        auto = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # of many kinds
        return [f"AutoTokenizer cannot load it for a comparison: {error}"]
    other = replace(tokenizers_format.counterpart(lambda: auto.backend_tokenizer), library="AutoTokenizer")
    comparison = _check(tokenizer, other, data, allow_different_ids=True)
    if not comparison.differing:
        return []
    return [
        f"{comparison}: {type(auto).__name__} departs from tokenizer.json, which the import follows; "
        "speed_up keeps AutoTokenizer's ids"
    ]


def export_tokenizer(
    tokenizer: PipelineTokenizer,
    format: str,
    out: str | Path,
    *,
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
) -> Comparison:
    """Write `tokenizer` for another library. `out` is a folder for `plamo`, and otherwise a file.

    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    if format not in _WRITERS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_WRITERS)}")
    tokenizer = require_own(tokenizer, "be exported")
    files, reader = _WRITERS[format](tokenizer, Path(out))
    for path in files:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder; the {format} format needs the name of a file")
    comparison = _check(tokenizer, reader, data, allow_different_ids)
    (folder,) = {path.parent for path in files}
    write_files({path.name: content for path, content in files.items()}, folder)
    return comparison


def convert_to_gguf(
    model: str | Path,
    out: str | Path,
    *,
    llama_cpp: str | Path,
    outtype: str = "auto",
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
) -> Comparison:
    """Write the model in a local folder, and the tokenizer saved with it, as one file for llama.cpp.

    `llama_cpp` is a folder with llama.cpp's source, whose converter writes the weights as `outtype`.
    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    model, out, llama_cpp = Path(model), Path(out), Path(llama_cpp)
    if out.is_dir():
        raise IsADirectoryError(f"{out} is a folder; the gguf format needs the name of a file")
    require_converter(llama_cpp, outtype)
    folder = ModelFolder.read(model)
    tokenizer = load(model, allow_different_ids=allow_different_ids)
    entries, reader = gguf_format.describe(tokenizer, folder.vocab_size, folder.stop_ids)
    comparison = _check(tokenizer, reader, data, allow_different_ids)
    run_converter(llama_cpp, model, entries, outtype, out)
    return comparison


def _check(
    tokenizer: PipelineTokenizer, other: Counterpart, data: "Corpus | None", allow_different_ids: bool
) -> Comparison:
    if data is None:
        with warnings.catch_warnings(action="ignore"):  # they would be about our text, not the user's
            comparison = compare(tokenizer, other, [[*sample_lines(tokenizer), *other.probes]])
    else:
        from ..corpus import read_batches  # imports datasets, which `load` should not wait for

        comparison = compare(tokenizer, other, (batch.to_pylist() for batch in read_batches(data)))
    if (comparison.differing or comparison.caveats) and not allow_different_ids:
        reasons = f"; ids can change: {'; '.join(comparison.caveats)}" if comparison.caveats else ""
        raise ValueError(f"nothing was written: {comparison}{reasons}; {ALLOW_DIFFERENT_IDS}")
    return comparison
