"""Train and evaluate the runs of a sweep, doing nothing twice.

A run's folder is named after its recipe and the state of its data, and appears only once it is complete.
The folders are therefore all that resuming needs, and a changed corpus can never be mistaken for the old.
"""

import json
import os
import re
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from ...analysis import Metrics, evaluate
from ...analysis.corpora import public_names
from ...corpus.reading.listing import FileState, file_states
from ...destination import STAGING_PREFIX, check_destination, replacing
from ...formats.opening.door import AnyTokenizer, open_tokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...training import TrainingConfig, count_pieces, cut_bpe, train_from_counts
from ...training.algorithms import BACKENDS
from ...training.counting import PreTokenCounts
from ...training.held_out import refuse_overlap, require_text
from ...training.learning.trainer import check_chat_template
from ...training.training_config import FEATURES
from ..names import config_hash
from .comparison import FIGURES, FORMAT_VERSION, PAGE, PLOT, Result, read_record, write_comparison
from .planning import Run

EVALUATION_FILE = "sweep_evaluation.json"
_RUN_FOLDER = re.compile(r"[a-z]+-\d+-[0-9a-f]{16}")

Report = Callable[[str], None]

# Each entry has a setting, an earlier default for it, and a test of whether a recipe takes the default.
_EARLIER_DEFAULTS: list[tuple[str, str, Callable[[TrainingConfig], bool]]] = [
    ("pattern", "gpt2", lambda config: config.has_default_pattern),
    (
        "backend",
        "sentencepiece",
        lambda config: not config.backend and config.algorithm in BACKENDS["sentencepiece"],
    ),
]


def run_sweep(
    runs: Sequence[Run],
    out: str | os.PathLike[str],
    report: Report = lambda _: None,
    *,
    baselines: Mapping[str, AnyTokenizer] | None = None,
    overwrite: bool = False,
) -> list[Result]:
    """Train each run into a folder under `out`, evaluate it, and write the comparison.

    The result lists the runs and then the `baselines`, which are given as `{name: tokenizer}` and measured
    afresh on each call. `report` is told of each step in one line. A folder that holds something other than a
    sweep is refused unless `overwrite`.

    Runs that split text alike share one pass over the corpus. Of BPE runs that differ only in size, the
    largest is trained and the others are cut from it, unless they have a subword prefix or suffix. Each
    tokenizer equals the one that `train` gives, but has no model card.

    What an earlier call finished is kept. A run's folder is named after its recipe and the path, size and
    time of each data file, so changed data is trained on again, and changed held-out text is only measured
    again. No folder is ever deleted. A sweep that was begun under earlier defaults goes on with them.

    All runs need the same `held_out`, and a `ValueError` refuses a run that would train on one of its files.
    A run is left out, with a warning, if it repeats another or cannot be trained on the corpus. The files of
    the comparison name no local folder.
    """
    if not runs or not all(run.config.data and run.config.held_out for run in runs):
        raise ValueError(
            "a sweep needs text to train on (data, --data) and other text (held_out, --held-out)"
        )
    held_out = runs[0].config.held_out
    if any(run.config.held_out != held_out for run in runs):
        raise ValueError("all runs of a sweep must have the same held_out")
    check_destination(out, overwrite=overwrite or _is_sweep(Path(out)))
    require_text(held_out)
    # A mistake in the name of a baseline should show before hours of training.
    opened = {name: open_tokenizer(source, "answers") for name, source in (baselines or {}).items()}

    files_of = cache(file_states)  # Listing a remote source is slow.
    held_out_files = file_states(held_out)

    def files(run: Run) -> list[FileState]:
        return files_of((*run.config.data, *run.config.parity.values()))

    def folder_of(run: Run) -> Path:
        return Path(out, _folder_name(run.config, files(run)))

    folders: dict[Path, Run] = {}
    for run in _as_begun(runs, lambda run: folder_of(run).exists(), report):
        check_chat_template(run.config)
        refuse_overlap(files(run), held_out_files)
        if (first := folders.setdefault(folder_of(run), run)) is not run:
            warnings.warn(f"left out {run.name}: it is the same tokenizer as {first.name}", stacklevel=2)

    train_missing(folders, report)
    held_out_hash = f"{config_hash([[source.model_dump() for source in held_out], held_out_files]):016x}"
    results = [
        _evaluated(folder, run, held_out_hash, report) for folder, run in folders.items() if folder.exists()
    ]
    if not results:
        raise ValueError("no run of the sweep could be trained")
    if opened:
        report(f"Evaluating {', '.join(opened)}")
        results += [
            Result({"baseline": each.name}, None, each.vocab_size, each.total, each.published().corpora)
            for each in evaluate(opened, held_out)
        ]
    write_comparison(results, Path(out))
    return results


def _is_sweep(out: Path) -> bool:
    """Whether a sweep has written to `out`, and the comparison would replace nobody else's files."""
    if not out.is_dir():
        return False
    if read_record(out / FIGURES) is not None:
        return True
    names = set(os.listdir(out))
    is_begun = any(_RUN_FOLDER.fullmatch(name) or name.startswith(STAGING_PREFIX) for name in names)
    return is_begun and names.isdisjoint((FIGURES, PAGE, PLOT))


def _as_begun(runs: Sequence[Run], is_trained: Callable[[Run], bool], report: Report) -> Sequence[Run]:
    """A sweep that was begun under an earlier default goes on with it, unless its file names the setting."""
    for setting, value, takes_default in _EARLIER_DEFAULTS:
        twins = {
            number: run._replace(config=run.config.replace(**{setting: value}))
            for number, run in enumerate(runs)
            if takes_default(run.config)
        }
        if any(map(is_trained, twins.values())) and not any(is_trained(runs[number]) for number in twins):
            report(f"Going on with the {setting} {value}, which this sweep was begun with")
            runs = [twins.get(number, run) for number, run in enumerate(runs)]
    return runs


def train_missing(folders: Mapping[Path, Run], report: Report) -> None:
    """Count the corpus at most once for each splitter, and learn each list of merges at most once."""
    for split_alike in _grouped(folders, lambda folder: folders[folder].config.counting_key()):
        counts = cache(partial(count_pieces, folders[split_alike[0]].config))
        for family in _grouped(split_alike, lambda folder: _family(folders[folder].config)):
            family.sort(key=lambda folder: folders[folder].config.vocab_size, reverse=True)
            _train_family({folder: folders[folder] for folder in family}, counts, report)


def _train_family(family: Mapping[Path, Run], counts: Callable[[], PreTokenCounts], report: Report) -> None:
    """Train runs that differ only in size. They come largest first, and each is cut from the one before."""
    larger: PipelineTokenizer | Path | None = None  # A folder is loaded only if a cut needs it.
    for folder, run in family.items():
        if folder.exists():
            report(f"Already trained: {run.name}")
            larger = folder
            continue
        if larger is not None:
            report(f"Cutting {run.name}")
            larger = cut_bpe(larger, run.config.vocab_size)
        else:
            report(f"Training {run.name}")
            counted = counts()  # An unreadable corpus ends the whole sweep.
            try:
                larger = train_from_counts(run.config, counted)
            except ValueError as reason:  # This recipe does not suit the corpus, but the others may.
                warnings.warn(f"left out {run.name}: {reason}", stacklevel=1)
                continue
        with replacing(folder) as staged:
            larger.save_pretrained(staged)


def _family(config: TrainingConfig) -> str:
    """A key that is equal for configs whose vocabularies are prefixes of one another."""
    return config.model_dump_json(exclude={"vocab_size"} if config.can_be_cut else None)


def _grouped(folders: Iterable[Path], key: Callable[[Path], Hashable]) -> Iterable[list[Path]]:
    groups: dict[Hashable, list[Path]] = {}
    for folder in folders:
        groups.setdefault(key(folder), []).append(folder)
    return groups.values()


def _folder_name(config: TrainingConfig, files: list[FileState]) -> str:
    recipe = config.model_dump(mode="json", exclude={"held_out", "card", "show_progress", "log_merges"})
    # Stored sweeps hashed the first format that had their settings, and their runs must keep their names.
    has_languages = any(source.language for source in (*config.data, *config.held_out))
    recipe["version"] = 2 if has_languages or any(getattr(config, name) for name in FEATURES) else 1
    if config.backend == "sentencepiece":  # It was unigram's only trainer before a recipe could name one.
        del recipe["backend"]
    return f"{config.algorithm}-{config.vocab_size}-{config_hash([recipe, files]):016x}"


def _evaluated(folder: Path, run: Run, held_out_hash: str, report: Report) -> Result:
    names = public_names(run.config.held_out).values()
    record = _upgraded(read_record(folder / EVALUATION_FILE) or {})
    if record.get("held_out") != held_out_hash or len(record["sources"]) != len(names):
        report(f"Evaluating {run.name}")
        (evaluation,) = evaluate({run.name: folder}, run.config.held_out)
        record = {
            "sweep_version": FORMAT_VERSION,
            "held_out": held_out_hash,
            "vocab_size": evaluation.vocab_size,
            "metrics": asdict(evaluation.total),
            "sources": list(map(asdict, evaluation.corpora.values())),
        }
        with replacing(folder / EVALUATION_FILE) as staged:
            staged.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    corpora = {name: Metrics(**figures) for name, figures in zip(names, record["sources"], strict=True)}
    return Result(run.settings, folder, record["vocab_size"], Metrics(**record["metrics"]), corpora)


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """Earlier records hold only the total, which is all that a sweep with one held-out source needs."""
    return {"sources": [record.get("metrics")]} | record
