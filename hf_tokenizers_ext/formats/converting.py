"""Import and export. Each is checked against the other library before anything is written."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..destination import check_destination
from ..runtime.api.tokenizer import PipelineTokenizer
from ..runtime.folder.files import place_of, write_files
from .comparison import Comparison, Counterpart, compare, sample_lines
from .opening.door import AnyTokenizer, open_tokenizer
from .opening.loading import ALLOW_DIFFERENT_IDS, read
from .opening.locating import locate
from .opening.model_classes import auto_tokenizer
from .opening.own_code import lost_subclass
from .vocabularies import tokenizers_format
from .vocabularies.reading import Reading
from .vocabularies.settings import SettingsFolder

if TYPE_CHECKING:
    from ..corpus.reading import Corpus

_FORMATS = ("tokenizers", "tiktoken", "plamo", "sentencepiece", "gguf")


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
    """Save what `load` reads from `source` in the folder `out`, after checking its ids.

    `pattern`, `special_tokens`, `revision` and `as_plamo` are as in `load`, and `remote_code` is as in
    `save_pretrained`. The check encodes the same lines with our tokenizer and with the source's own library,
    with dropout and sampling off. `data` gives the lines, as a path, a `Source`, a `Dataset` or an iterable
    of texts. By default they are awkward texts in several scripts, the added tokens, and 1,000 lines that are
    pieced together from the vocabulary.

    If a line differs, or a known cause of other ids applies, nothing is written and `ValueError` is raised,
    unless `allow_different_ids`. An `out` that holds something raises `FileExistsError`, unless `overwrite`.
    A folder that one of our classes saved may be its own `out`, which upgrades its code.
    """
    check_import_destination(source, Path(out), overwrite)
    path = locate(source, revision)
    tokenizer, original = read(Reading(str(source), path, {}, pattern, special_tokens, as_plamo))
    comparison = _check(tokenizer, original, data, allow_different_ids)
    departures = _departures(tokenizer, path, None if isinstance(data, Iterator) else data)
    tokenizer.save_pretrained(out, remote_code=remote_code)
    return replace(comparison, caveats=(*comparison.caveats, *departures))


def check_import_destination(source: str | Path, out: Path, overwrite: bool) -> None:
    """Refuse an `out` that holds something, unless it is a folder of ours that is upgraded in place."""
    path, folder = Path(source).expanduser(), SettingsFolder(out)
    is_upgrade = path.is_dir() and out.is_dir() and path.samefile(out) and bool(place_of(out).section())
    is_upgrade = is_upgrade and not folder.model_class  # An extended tokenizer would lose its model's class.
    if is_upgrade and not overwrite and (lost := lost_subclass(folder)):
        raise ValueError(f"{out} cannot be upgraded without running its code: {lost[0]}")
    check_destination(out, overwrite=overwrite or is_upgrade)


def _departures(tokenizer: PipelineTokenizer, folder: Path, data: "Corpus | None") -> list[str]:
    """A caveat if the model's class builds a pipeline that gives other ids than its file."""
    has_table = any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model"))
    if not (has_table and SettingsFolder(folder).model_class):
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
    """Write a tokenizer for another library, after checking its ids against that library.

    `format` is `tokenizers`, `tiktoken`, `sentencepiece` or `gguf`, for which `out` is a file, or `plamo`,
    for which it is a folder. `data`, `allow_different_ids` and `overwrite` are as in `import_tokenizer`.

    Raises `ValueError` for a tokenizer that the format cannot hold, such as WordPiece for `gguf`, or a
    vocabulary without all 256 bytes for `tiktoken`. Checking `tiktoken` needs that package, and writing
    `gguf` needs the extra `gguf`.
    """
    if format not in _FORMATS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(_FORMATS)}")
    out, is_file = Path(out), format != "plamo"
    check_destination(out, overwrite=overwrite, is_file=is_file)
    tokenizer = open_tokenizer(tokenizer, "pipeline", allow_different_ids=allow_different_ids)
    # A writer is imported only for its own format, because some need further libraries.
    writer = ".gguf.entries" if format == "gguf" else f".vocabularies.{format}_format"
    files, reader = import_module(writer, __package__).write(tokenizer, out)
    for path in files:
        check_destination(path, overwrite=overwrite, is_file=True)
    comparison = _check(tokenizer, reader, data, allow_different_ids)
    writes = {path.name: content for path, content in files.items()}
    if is_file:
        write_files(writes, out.parent)
    else:
        write_files(writes, out, removals=place_of(out).outdated(writes))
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

    `llama_cpp` is a folder with llama.cpp's source, which need not be built. Its converter needs torch, and
    writes the weights as `outtype`: `f32`, `f16`, `bf16`, `q8_0`, `tq1_0`, `tq2_0`, or `auto` for a 16-bit
    type. `data`, `allow_different_ids` and `overwrite` are as in `import_tokenizer`. An earlier file at `out`
    is replaced only once the conversion has succeeded.

    Raises `ValueError` if the converter fails, if the embeddings have another number of rows than the
    model's `vocab_size`, or if llama.cpp would stop generating at other ids than the model does.
    """
    from .gguf.entries import describe
    from .gguf.whole_model import read_model_config, require_converter, run_converter

    model, out, llama_cpp = Path(model), Path(out), Path(llama_cpp)
    check_destination(out, overwrite=overwrite, is_file=True)
    require_converter(llama_cpp, outtype)
    vocab_size, stop_ids = read_model_config(model)
    tokenizer = open_tokenizer(model, "pipeline", allow_different_ids=allow_different_ids)
    entries, reader = describe(tokenizer, vocab_size, stop_ids)
    comparison = _check(tokenizer, reader, data, allow_different_ids)
    run_converter(llama_cpp, model, entries, outtype, out)
    return comparison


def _check(
    tokenizer: PipelineTokenizer, other: Counterpart, data: "Corpus | None", allow_different_ids: bool
) -> Comparison:
    if data is None:
        with warnings.catch_warnings(action="ignore"):  # A warning would be about our text, not the user's.
            comparison = compare(tokenizer, other, [[*sample_lines(tokenizer), *other.probes]])
    else:
        from ..corpus.reading import read_batches  # It imports datasets, which `load` should not wait for.

        comparison = compare(tokenizer, other, (batch.to_pylist() for batch in read_batches(data)))
    if allow_different_ids or not (comparison.differing or comparison.caveats):
        return comparison
    reasons = [f"ids can change: {'; '.join(comparison.caveats)}"] if comparison.caveats else []
    unaffected = f"this affects none of the {comparison.lines:,} lines that were checked"
    findings = [str(comparison), *reasons] if comparison.differing else [*reasons, unaffected]
    raise ValueError(f"nothing was written: {'; '.join(findings)}; {ALLOW_DIFFERENT_IDS}")
