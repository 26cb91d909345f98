"""What adapting did to a model, as figures, as tables and as a model card."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from huggingface_hub import ModelCardData
from transformers import PreTrainedTokenizerBase

from ...analysis.tables import Table, counted, markdown_text

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # This import needs torch.

_CARD = """\
---
{metadata}
---

# {title}

This model was given a vocabulary of {size:,} tokens with `hftok adapt`. The rows of its {new} were trained \
on {trained:,} tokens of text. Every other weight is unchanged, and the original's license applies.

## {figures.title}

{figures_table}

Fewer bits per byte are better. They measure how well the model predicts text, and not how well it writes or \
follows instructions, so try it on your own task.

## {samples.title}

{samples_table}
"""


@dataclass(frozen=True)
class Figures:
    """How one text fares with the original model and with the adapted one."""

    bytes: int
    """The size of the measured text in UTF-8."""
    tokens_before: int
    """Its tokens in the old vocabulary."""
    tokens_after: int
    """Its tokens in the new vocabulary."""
    bits_before: float
    """The bits per byte of the original model."""
    bits_resized: float
    """The bits per byte after `resize_embeddings`, before any training."""
    bits_trained: float
    """The bits per byte of the adapted model."""


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt`."""

    model: "PreTrainedModel"
    """The adapted model."""
    tokenizer: PreTrainedTokenizerBase
    """The tokenizer to use with it."""
    new_ids: list[int]
    """The ids whose rows were trained."""
    trained_tokens: int
    """How many tokens of text they were trained on."""
    figures: dict[str, Figures]
    """The figures of the held-out text, under the name `held out`, and those of each other text."""
    continuations: list[tuple[str, str, str]]
    """The start of some measured texts, each with what the original and the adapted model write next."""


def tables_of(adaptation: Adaptation) -> tuple[Table, Table]:
    """The figures and the continuations."""
    header = ["Text", "Bytes", "Tokens before", "Tokens after", "Bits per byte before", "Resized", "Trained"]
    figures = [
        [
            name,
            *(f"{count:,}" for count in (each.bytes, each.tokens_before, each.tokens_after)),
            *(f"{bits:.3f}" for bits in (each.bits_before, each.bits_resized, each.bits_trained)),
        ]
        for name, each in adaptation.figures.items()
    ]
    samples = [
        row
        for prompt, before, after in adaptation.continuations
        for row in (["prompt", prompt], ["before", before], ["after", after])
    ]
    return Table("Measurements", header, figures), Table("Continuations", ["", "Text"], samples, (0, 1))


def card_of(adaptation: Adaptation, base_model: str | None) -> str:
    """The README.md of the saved folder. `base_model` is the Hub id of the original, if it has one."""
    figures, samples = tables_of(adaptation)
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag="text-generation",
        base_model=base_model,
        tags=["hf-tokenizers-ext"],
    )
    return _CARD.format(
        metadata=metadata.to_yaml(),
        title=markdown_text(f"{base_model or type(adaptation.model).__name__} with a new vocabulary"),
        size=len(adaptation.tokenizer),
        new=counted(len(adaptation.new_ids), "new token"),
        trained=adaptation.trained_tokens,
        figures=figures,
        figures_table=figures.markdown(),
        samples=samples,
        samples_table=samples.markdown(),
    )
