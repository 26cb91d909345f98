"""Why a job may not go on with the shards in a folder, and which flags would let it."""

import shlex

from .manifest import Manifest, Options, SourceRecord

START_AGAIN = "choose another folder or delete it"


def conflict(stored: Manifest, job: Manifest) -> str | None:
    """The words that complete "the folder holds shards", or `None` if the job may go on."""
    if stored.tokenizer.sha256 != job.tokenizer.sha256:
        return f"from another tokenizer; {START_AGAIN}"
    if stored.sources is None or job.sources is None:
        return f"that cannot be matched with text given in Python; {START_AGAIN}"
    options = stored.options
    if options.chats != job.options.chats:
        kind = (
            "chats in another template" if options.chats and job.options.chats else "another kind of document"
        )
        return f"of {kind}; {START_AGAIN}"
    if options.budget != job.options.budget:
        return f"with other shares or another total of tokens; {START_AGAIN}"
    if options.format == "llmc" and options.before and options.before[:1] == options.after[-1:]:
        return f"with two delimiters between documents, where llm.c expects one; {START_AGAIN}"
    units, job_units = (
        [source.settings["unit"] for source in side] for side in (stored.sources, job.sources)
    )
    flags = _flags_that_differ(options, job.options, has_whole_files="file" in units)
    other_units = [f"--unit {unit}" for unit, asked in zip(units, job_units, strict=False) if unit != asked]
    # Another unit can list a data set's files in another way, so they are compared once the units agree.
    if not other_units and (difference := _source_difference(stored.sources, job.sources)):
        return f"from another source ({difference}); {START_AGAIN}"
    if flags := other_units[:1] + flags:
        return f"with other options; to go on with them, run with {' '.join(flags)}, or else {START_AGAIN}"
    return None


def _flags_that_differ(stored: Options, job: Options, has_whole_files: bool) -> list[str]:
    """A trainer's tokenizer is named anew when a job ends, so its name is no difference."""
    if stored.keep_line_ends is False and job.keep_line_ends is None and not has_whole_files:
        job = job.model_copy(update={"keep_line_ends": False})
    if not stored.skip_bad_rows:  # Shards that were finished without skipping would be the same with it.
        job = job.model_copy(update={"skip_bad_rows": False})
    share = stored.validation and f"{stored.validation.share} --validation-seed {stored.validation.seed}"
    flags = {
        "format": f"--format {stored.format}",
        "before": _switch("bos", None if len(stored.before) > 1 else bool(stored.before)),
        "after": _switch("eos", None if len(stored.after) > 1 else bool(stored.after)),
        "split_special_tokens": _switch("split-special-tokens", stored.split_special_tokens),
        "keep_line_ends": _switch("keep-line-ends", stored.keep_line_ends),
        "shuffle": _valued("shuffle", stored.shuffle),
        "validation": _valued("validation", share),
        "pack": _valued("pack", stored.pack),
        "keep": _kept(stored.keep),
        "shard_bytes": f"--shard-mb {stored.shard_bytes / 1e6}",
        "skip_bad_rows": "--skip-bad-rows",
    }
    return [flag for name, flag in flags.items() if getattr(stored, name) != getattr(job, name)]


def _switch(name: str, is_on: bool | None) -> str:
    if is_on is None:
        return f"(neither --{name} nor --no-{name})"
    return f"--{name}" if is_on else f"--no-{name}"


def _kept(names: tuple[str, ...] | None) -> str:
    if names is None:
        return "(neither --keep nor --trace)"
    return " ".join(f"--keep {shlex.quote(name)}" for name in names) or "--trace"


def _valued(name: str, value: object) -> str:
    return f"(no --{name})" if value is None else f"--{name} {value}"


def _source_difference(stored: list[SourceRecord], listed: list[SourceRecord]) -> str | None:
    old, new = (
        {file.state: file.name or "a file" for source in side for file in source.files}
        for side in (stored, listed)
    )
    if changed := old.keys() ^ new.keys():
        return f"{min(map((old | new).__getitem__, changed))} was added, removed or modified"
    old_order, new_order = (
        [(source.settings, [file.state for file in source.files]) for source in side]
        for side in (stored, listed)
    )
    return None if old_order == new_order else "the order or the reading options differ"
