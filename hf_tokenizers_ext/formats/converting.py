"""Import and export. Each is checked against the other library before anything is written."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..destination import check_destination
from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.folder.files import outdated, place_of, section_in, write_files
from .comparison import Comparison, Counterpart, compare, sample_lines
from .opening.door import AnyTokenizer, open_tokenizer
from .opening.loading import ALLOW_DIFFERENT_IDS, Reading, read
from .opening.locating import locate
from .opening.model_classes import auto_tokenizer, model_class
from .opening.own_code import lost_subclass
from .vocabularies import tokenizers_format

if TYPE_CHECKING:
    from ..corpus.reading import Corpus

# Each module has a function `write`. They are imported on use, because some need further libraries.
_WRITERS = {
    "tokenizers": ".vocabularies.tokenizers_format",
    "tiktoken": ".vocabularies.tiktoken_format",
    "plamo": ".vocabularies.plamo_format",
    "sentencepiece": ".vocabularies.sentencepiece_format",
    "gguf": ".gguf.entries",
}


def import_tokenizer(
    source: str | Path,
    out: str | Path,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    revision: str | None = None,
    as_plamo: bool = False,
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
    remote_code: bool = True,
    overwrite: bool = False,
) -> Comparison:
    """Save what `load` reads from `source` as a self-contained folder.

    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    check_import_destination(source, Path(out), overwrite)
    path = locate(source, revision)
    tokenizer, original = read(path, Reading(pattern, special_tokens, as_plamo), {}, str(source))
    comparison = _check(tokenizer, original, data, allow_different_ids)
    departures = _departures(tokenizer, path, None if isinstance(data, Iterator) else data)
    tokenizer.save_pretrained(out, remote_code=remote_code)
    return replace(comparison, caveats=(*comparison.caveats, *departures))


def check_import_destination(source: str | Path, out: Path, overwrite: bool) -> None:
    """A folder that one of our own classes saved may be upgraded in place, which loses nothing."""
    path = Path(source).expanduser()
    is_upgrade = path.is_dir() and out.is_dir() and path.samefile(out) and bool(section_in(place_of(out)))
    is_upgrade = is_upgrade and not model_class(out)  # An extended tokenizer would lose its model's class.
    if is_upgrade and not overwrite and (lost := lost_subclass(out)):
        raise ValueError(f"{out} cannot be upgraded without running its code: {lost[0]}")
    check_destination(out, overwrite=overwrite or is_upgrade)


def _departures(tokenizer: PipelineTokenizer, folder: Path, data: "Corpus | None") -> list[str]:
    """A model's class may build another pipeline than its file has, which is worth a warning."""
    has_table = any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model"))
    if not (has_table and model_class(folder)):
        return []
    try:
        auto = auto_tokenizer(folder)
    except ValueError as error:
        return [f"it is not compared with its class: {error}"]
    other = replace(tokenizers_format.counterpart(lambda: auto.backend_tokenizer), library="AutoTokenizer")
    comparison = _check(tokenizer, other, data, allow_different_ids=True)
    if not comparison.differing:
        return []
    return [
        f"{comparison}: {type(auto).__name__} departs from tokenizer.json, which the import follows; "
        "speed_up keeps AutoTokenizer's ids"
    ]


def export_tokenizer(
    tokenizer: AnyTokenizer,
    format: str,
    out: str | Path,
    *,
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
    overwrite: bool = False,
) -> Comparison:
    """Write a tokenizer for another library. `out` is a file, or `plamo`'s folder.

    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    if format not in _WRITERS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_WRITERS)}")
    out, is_file = Path(out), format != "plamo"
    check_destination(out, overwrite=overwrite, is_file=is_file)
    tokenizer = open_tokenizer(tokenizer, "pipeline", allow_different_ids=allow_different_ids)
    files, reader = import_module(_WRITERS[format], __package__).write(tokenizer, out)
    for path in files:
        check_destination(path, overwrite=overwrite, is_file=True)
    comparison = _check(tokenizer, reader, data, allow_different_ids)
    writes = {path.name: content for path, content in files.items()}
    if is_file:
        write_files(writes, out.parent)
    else:
        write_files(writes, out, removals=outdated(writes, place_of(out)))
    return comparison


def convert_to_gguf(
    model: str | Path,
    out: str | Path,
    *,
    llama_cpp: str | Path,
    outtype: str = "auto",
    data: "Corpus | None" = None,
    allow_different_ids: bool = False,
    overwrite: bool = False,
) -> Comparison:
    """Write the model in a local folder, and the tokenizer saved with it, as one file for llama.cpp.

    `llama_cpp` is a folder with llama.cpp's source, whose converter writes the weights as `outtype`.
    `data` is the text to check on: anything that `corpus.read_batches` takes, by default a sample.
    """
    from .gguf.entries import describe
    from .gguf.whole_model import ModelFolder, require_converter, run_converter

    model, out, llama_cpp = Path(model), Path(out), Path(llama_cpp)
    check_destination(out, overwrite=overwrite, is_file=True)
    require_converter(llama_cpp, outtype)
    folder = ModelFolder.read(model)
    tokenizer = open_tokenizer(model, "pipeline", allow_different_ids=allow_different_ids)
    entries, reader = describe(tokenizer, folder.vocab_size, folder.stop_ids)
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
        from ..corpus.reading import read_batches  # imports datasets, which `load` should not wait for

        comparison = compare(tokenizer, other, (batch.to_pylist() for batch in read_batches(data)))
    if comparison.caveats and not (comparison.differing or allow_different_ids):
        raise ValueError(
            f"nothing was written: ids can change: {'; '.join(comparison.caveats)}; "
            f"this affects none of the {comparison.lines:,} lines that were checked; {ALLOW_DIFFERENT_IDS}"
        )
    if comparison.differing and not allow_different_ids:
        reasons = f"; ids can change: {'; '.join(comparison.caveats)}" if comparison.caveats else ""
        raise ValueError(f"nothing was written: {comparison}{reasons}; {ALLOW_DIFFERENT_IDS}")
    return comparison
