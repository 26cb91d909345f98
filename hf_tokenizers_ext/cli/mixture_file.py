"""The file of `--sources`: a recipe's list of sources, with weights or with shares of a budget of tokens."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from .source_options import SourceFlags

if TYPE_CHECKING:
    from ..corpus import Source

SourcesOption = Annotated[
    Path | None,
    typer.Option(
        "--sources",
        metavar="FILE",
        help="A YAML list of sources, with weights or shares of tokens, in place of --data.",
    ),
]


class Mixture(NamedTuple):
    sources: list["Source"]
    shares: list[float] | None = None
    tokens: int | None = None


def mixture_of(file: Path | None, flags: SourceFlags) -> Mixture:
    """The flags that say how to read a source apply to every source in the file."""
    if file is None:
        return Mixture(flags.sources())
    if flags.data:
        raise ValueError("give either --data or --sources")
    from ..training.recipe_files import read_recipe

    mixture = read_recipe(file, _parsed, bare_list="data")
    return mixture._replace(sources=flags.sources(mixture.sources))


def _parsed(settings: dict[str, Any]) -> Mixture:
    from pydantic import FiniteFloat, TypeAdapter, ValidationError

    from ..corpus import Source
    from ..corpus.shards.budgets import budget_of

    def checked(kind: Any, value: Any, place: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            raise ValueError(": ".join([place, *map(str, first["loc"]), reason])) from None

    for key in settings:
        if key not in ("data", "tokens"):
            raise ValueError(f"a mixture has `data`, the list of sources, and `tokens`, but no `{key}`")
    if not isinstance(entries := settings.get("data"), list) or not entries:
        raise ValueError("expected a list of sources under `data`")
    sources, shares = [], []
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, dict) and "share" in entry:
            entry = dict(entry)
            shares.append(checked(FiniteFloat, entry.pop("share"), f"source {number}: share"))
        sources.append(checked(Source, entry, f"source {number}"))
    tokens = round(checked(FiniteFloat, settings["tokens"], "tokens")) if "tokens" in settings else None
    budget_of(shares or None, tokens, sources)
    return Mixture(sources, shares or None, tokens)
