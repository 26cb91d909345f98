"""The page of commands, from the help texts of `hftok`."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer.main

from hf_tokenizers_ext.cli import app
from hf_tokenizers_ext.cli.source_options import reads_sources

from .markup import literal, page, table

Row = tuple[str, str]


def commands_page() -> str:
    program: Any = typer.main.get_command(app)
    commands = program.commands
    overview = [
        (f"[`hftok {name}`](#hftok-{name})", _help(command).partition("\n\n")[0])
        for name, command in commands.items()
    ]
    source_rows = _source_rows()
    overview += [(f"`hftok {_spelling(option)}`", _meaning(option)) for option in _parameters(program)]
    parts = [_help(program), table(["Command", "What it does"], overview)]
    for name, command in commands.items():
        parts += _section(name, command, source_rows)
    return page("Commands", [*parts, "## Source options", _table(source_rows)])


def _source_rows() -> list[Row]:
    """The options of every command that reads a corpus, which the page lists once."""
    bare = typer.Typer(add_completion=False)
    bare.command()(reads_sources(lambda flags: None))
    return _rows(typer.main.get_command(bare))


def _section(name: str, command: Any, source_rows: list[Row]) -> Iterator[str]:
    yield f"## hftok {name}"
    yield f"```text\n{' '.join(['hftok', name, *_usage(command)])}\n```"
    yield _help(command)
    rows = _rows(command)
    if own := [row for row in rows if row not in source_rows]:
        yield _table(own)
    if own != rows:
        yield "It also takes `--data` and the other [source options](#source-options)."


def _usage(command: Any) -> Iterator[str]:
    for parameter in _parameters(command):
        if parameter.required:
            yield _spelling(parameter)
        elif _is_argument(parameter):
            yield f"[{_spelling(parameter)}]"
    if any(not parameter.required and not _is_argument(parameter) for parameter in _parameters(command)):
        yield "[OPTIONS]"


def _parameters(command: Any) -> list[Any]:
    shown = [parameter for parameter in command.params if not parameter.hidden]
    return sorted(shown, key=lambda parameter: not _is_argument(parameter))


def _rows(command: Any) -> list[Row]:
    return [(f"`{_spelling(parameter)}`", _meaning(parameter)) for parameter in _parameters(command)]


def _spelling(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if _is_argument(parameter):
        return value + "..." * (parameter.nargs == -1 and not value.endswith("..."))
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value.removeprefix('SOURCE_')}"


def _meaning(parameter: Any) -> str:
    sentences = [literal(parameter.help or "")]
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    if parameter.show_default and default is not None and not isinstance(default, bool):
        sentences.append(f"Default: `{default}`.")
    return " ".join(sentences)


def _table(rows: list[Row]) -> str:
    return table(["Argument or option", "Meaning"], rows)


def _help(command: Any) -> str:
    return literal(inspect.cleandoc(command.help or ""))


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"
