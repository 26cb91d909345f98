"""The README.md that a trained tokenizer is published with."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import ModelCard, ModelCardData
from pydantic import BaseModel, ConfigDict, Field

from ..corpus import Source
from ..corpus.reading import Corpus
from ..corpus.reading.source import published
from ..formats.opening.door import AnyTokenizer, open_tokenizer
from ..runtime.api.tokenizer import PipelineTokenizer
from .corpora import public_template
from .evaluation import evaluate
from .summary import AWKWARD_TEXTS, describe, round_trip_failures, special_token_table
from .tables import SPEED, Table, counted, markdown_text, metrics_table
from .vocabulary import Tokenizer, read_vocabulary, without_sampling

_TEMPLATE = Path(__file__).parent / "templates" / "card.md.jinja"


class CardDetails(BaseModel):
    """What only the author knows. The card says "not stated" for anything left out, and never guesses."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str | None = Field(
        default=None, description="The card's heading. The default names the algorithm and the size."
    )
    data: str | None = Field(default=None, description="What the training text is, and whose, in plain text.")
    data_license: str | None = Field(default=None, description="The license of the training text.")
    license: str | None = Field(
        default=None, description="The tokenizer's license, as the Hub names it: `apache-2.0`."
    )
    language: list[str] = Field(
        default=[], description="The codes of its languages, such as `en`, for the Hub's metadata."
    )
    datasets: list[str] = Field(
        default=[], description="The Hub ids of the data sets that it was trained on."
    )


def model_card(
    tokenizer: AnyTokenizer,
    config: Mapping[str, Any],
    *,
    details: CardDetails | None = None,
    trained_on: tuple[int, int] | None = None,
    held_out: Corpus | Mapping[str, Corpus] | None = None,
) -> str:
    """The card of a trained tokenizer, as Markdown under YAML metadata.

    `config` is the training configuration as plain data, `trained_on` the number of texts and of bytes that
    the trainer read, and `held_out` any text it did not read, in a form that `evaluate` takes. The same
    arguments always give the same card, so it holds no date and no speed. It names no local folder.
    """
    tokenizer, details = open_tokenizer(tokenizer, "answers"), details or CardDetails()
    vocabulary = read_vocabulary(tokenizer)
    steady = without_sampling(tokenizer)
    title = details.title or f"{vocabulary.algorithm} tokenizer with {len(vocabulary):,} tokens"
    metadata = ModelCardData(
        library_name="transformers",
        tags=["tokenizer", vocabulary.algorithm.lower(), "hf-tokenizers-ext"],
        license=details.license,
        language=details.language or None,
        datasets=details.datasets or None,
    )
    facts = describe(tokenizer, vocabulary)
    special_tokens = special_token_table(tokenizer)
    card = ModelCard.from_template(
        metadata,
        template_str=_TEMPLATE.read_text(encoding="utf-8"),
        title=markdown_text(title),
        has_kernels=isinstance(vocabulary.own, PipelineTokenizer),
        stock_loads=getattr(vocabulary.own, "_needs_code", None) is None,
        follows_sentencepiece=getattr(vocabulary.own, "_has_own_components", False),
        is_random=steady is not tokenizer,
        facts=Table("", ["Property", "Value"], list(facts.items()), text_columns=(0, 1)).markdown(),
        data=_data_table(details, trained_on).markdown(),
        figures=_held_out_figures(steady, held_out) if held_out else None,
        special_tokens=special_tokens,
        lost=list(round_trip_failures(steady)),
        has_superwords=bool(config.get("superwords_after")),
        parity=[markdown_text(language) for language in config.get("parity") or ()],
        kinds_checked=len(AWKWARD_TEXTS),
        config=_fenced_yaml(_published_settings(config)),
    )
    return f"{card}\n"


def _data_table(details: CardDetails, trained_on: tuple[int, int] | None) -> Table:
    rows = [
        ["Text", " ".join((details.data or "not stated").split())],
        ["License", details.data_license or "not stated"],
    ]
    if trained_on:
        rows.append(["Size before any weights or sampling", _amount(*trained_on)])
    return Table("", ["Property", "Value"], rows, text_columns=(0, 1))


def _held_out_figures(tokenizer: Tokenizer, held_out: Corpus | Mapping[str, Corpus]) -> str:
    (evaluation,) = evaluate({"": tokenizer}, held_out)
    corpora = evaluation.published().corpora
    rows = {f"{name} ({_amount(row.texts, row.bytes)})": row for name, row in corpora.items()}
    return metrics_table("", rows, label="Held-out text").without(SPEED).markdown()


def _amount(texts: int, size: int) -> str:
    return f"{counted(texts, 'text')}, {counted(size, 'byte')}"


def _published_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in config.items() if key != "card"}
    for key in ("data", "held_out"):
        if given := settings.get(key):
            sources = given if isinstance(given, list | tuple) else [given]  # A recipe may name just one.
            settings[key] = [_published_source(Source.model_validate(source)) for source in sources]
    if parity := settings.get("parity"):
        settings["parity"] = {name: _published_source(Source.model_validate(parity[name])) for name in parity}
    if template := settings.get("chat_template"):
        settings["chat_template"] = public_template(template)
    return settings


def _published_source(source: Source) -> dict[str, Any]:
    """The card is not run as a recipe, so it can do without the dots that stand for a hidden folder."""
    source = published(source)
    return source.model_dump(mode="json", exclude_defaults=True) | {"path": source.path.removeprefix(".../")}


def _fenced_yaml(settings: Mapping[str, Any]) -> str:
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}yaml\n{text}{fence}"
