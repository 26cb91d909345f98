"""The flags that every command which reads a corpus shares.

@reads_sources
def command(out: Path, flags: SourceFlags) -> None:
    sources = flags.sources()                 # --data is required
    sources = flags.sources(config.data)      # --data replaces these; the other flags override them
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..corpus import Source
    from ..training import TrainingConfig


def _flag(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class SourceFlags:
    data: Annotated[
        list[str] | None, _flag("--data", "A file, glob, folder, URL or Hub data set. Repeatable.", "SOURCE")
    ] = None
    exclude: Annotated[
        list[str] | None,
        _flag("--exclude", "Leave out of a folder or glob, such as '*.png'. Repeatable.", "PATTERN"),
    ] = None
    column: Annotated[str | None, _flag("--column", "The column or key with the text. Default: text.")] = None
    split: Annotated[str | None, _flag("--split", "The split of a data set. Default: train.")] = None
    name: Annotated[str | None, _flag("--name", "The configuration of a data set.")] = None
    unit: Annotated[
        str | None,
        _flag(
            "--unit",
            "One document of a text file: line, paragraph or file. "
            "Default: line; for encode and count, file.",
        ),
    ] = None
    format: Annotated[
        str | None,
        _flag("--data-format", "text, jsonl, csv, parquet, arrow or counts. Default: by extension."),
    ] = None
    encoding: Annotated[
        str | None, _flag("--encoding", "The Python codec of text, JSON and CSV files. Default: utf-8.")
    ] = None
    delimiter: Annotated[
        str | None,
        _flag(
            "--delimiter",
            "The separator of CSV cells: one character, or 'tab'. Default: as the header shows.",
        ),
    ] = None
    skip_bad_rows: Annotated[
        bool, _flag("--skip-bad-rows", "Count unreadable rows and go on, instead of stopping.")
    ] = False
    quoting: Annotated[
        bool | None, _flag("--quoting/--no-quoting", "Whether quotes enclose the cells of CSV and TSV.")
    ] = None

    def sources(self, configured: Sequence["Source"] = ()) -> list["Source"]:
        """The sources of `--data`, or else the configured ones, with the flags that were given."""
        from pydantic import ValidationError

        from ..corpus import Source

        settings = {name: value for name, value in vars(self).items() if value and name != "data"}
        if self.quoting is not None:
            settings["quoting"] = self.quoting
        # An empty value usually comes from a shell variable that is not set.
        if empty := [name for name, value in vars(self).items() if value == ""]:
            raise ValueError(f"{_flag_of(empty[0])} is empty")
        # A setting that nobody gave stays out of `model_fields_set`, so a command can have its own default.
        bases = [{"path": path} for path in self.data or ()]
        bases = bases or [source.model_dump(exclude_unset=True) for source in configured]
        if not bases:
            raise ValueError("no corpus: name a file, glob, folder or Hub data set with --data")
        try:
            return [Source(**base | settings) for base in bases]
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            raise ValueError(f"{_flag_of(str(first['loc'][0]))}: {reason}") from None

    def sources_if_any(self) -> list["Source"] | None:
        """The sources, or `None` if no flag was given, for a command that has text of its own."""
        return None if self == SourceFlags() else self.sources()

    def applied_to(self, recipe: "TrainingConfig", held_out: list[str] | None) -> "TrainingConfig":
        """The recipe under these flags and `--held-out`. `--split` and `--name` choose only training text."""
        from ..training.held_out import apart_from

        if self.data:  # The recipe's card and held-out text are about the data that is being replaced.
            recipe = recipe.replace(card={}, held_out=[])
        data = self.sources(recipe.data)
        reading = replace(self, data=held_out, split=None, name=None)
        others = reading.sources(recipe.held_out) if held_out or recipe.held_out else []
        recipe = recipe.replace(data=data, held_out=apart_from(data, others) if held_out else others)
        if not recipe.parity:
            return recipe
        translations = replace(reading, data=None).sources(list(recipe.parity.values()))
        return recipe.replace(parity=dict(zip(recipe.parity, translations, strict=True)))


def _flag_of(field: str) -> str:
    return "--" + {"path": "data", "format": "data-format"}.get(field, field)


def reads_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags, gathered in its parameter `flags`."""
    # The parameters get a prefix, so that a command may have a `format` or a `name` of its own.
    shared = {
        name: parameter.replace(name=f"source_{name}")
        for name, parameter in inspect.signature(SourceFlags).parameters.items()
    }
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "flags"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = SourceFlags(**{name: arguments.pop(parameter.name) for name, parameter in shared.items()})
        command(flags=flags, **arguments)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
