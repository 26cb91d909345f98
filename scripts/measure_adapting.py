"""Give SmolLM2 new vocabularies, for the table in docs/guides/adapt-a-model.md.

    python scripts/measure_adapting.py "$HFTOK_TEST_DATA"

Vocabularies and rows are learned from lines 1 to 1,800 of NTREX, and measured on lines 1,801 to 1,850. Each
case takes about a quarter of an hour on one core. The status is 1 if an extended vocabulary misses a target.
"""

from pathlib import Path
from typing import Annotated

import typer
from benchmarking.timing import read_lines
from transformers import AutoModelForCausalLM, AutoTokenizer

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.analysis import bits_per_byte
from hf_tokenizers_ext.analysis.tables import Table
from hf_tokenizers_ext.training import Adaptation, adapt, extend
from hf_tokenizers_ext.training.adapting.report import tables_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LEARNED, MEASURED = slice(1800), slice(1800, 1850)
EXTENDED = {"Korean": "kor", "Thai": "tha", "Greek": "ell"}
WHOLE = "whole"
ADDED_TOKENS = 500
TRAIN_TOKENS = {"Korean": 100_000, "Thai": 70_000, "Greek": 70_000, WHOLE: 70_000}
WHOLE_VOCABULARY = TrainingConfig(vocab_size=8000, superwords_after=7000, show_progress=False)


def lines_of(data: Path, language: str) -> list[str]:
    return [f"{line}\n" for line in read_lines(data / "ntrex" / f"{language}.txt")]


def run(case: str, data: Path, out: Path | None) -> Adaptation:
    """The whole change is to a vocabulary with superwords that is trained on Greek and English."""
    new, english = lines_of(data, EXTENDED.get(case, "ell")), lines_of(data, "eng")
    texts = new[LEARNED] + english[LEARNED] if case == WHOLE else new[LEARNED]
    tokenizer = train(WHOLE_VOCABULARY, texts) if case == WHOLE else extend(MODEL, texts, ADDED_TOKENS)
    return adapt(
        MODEL,
        tokenizer,
        texts,
        train_tokens=TRAIN_TOKENS[case],
        out=out and out / case,
        held_out=new[MEASURED],
        others={"English": english[MEASURED]},
    )


def as_one_text(case: str, data: Path, adaptation: Adaptation) -> Table:
    """A model learns a language from the earlier lines of a long text, so the original does better here."""
    text = "".join(lines_of(data, EXTENDED.get(case, "ell"))[MEASURED])
    models = (
        (AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)),
        (adaptation.model, adaptation.tokenizer),
    )
    bits = [f"{bits_per_byte(model.float(), tokenizer, [text]):.3f}" for model, tokenizer in models]
    return Table("", ["Text", "Bits per byte before", "Trained"], [["held out, as one text", *bits]])


def targets(adaptation: Adaptation) -> dict[str, bool]:
    new, english = adaptation.figures.values()
    return {
        "at least 40% fewer tokens": new.tokens_after <= 0.6 * new.tokens_before,
        "bits per byte no worse": new.bits_trained <= new.bits_before,
        "English within 1%": english.bits_trained <= 1.01 * english.bits_before,
    }


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    cases: Annotated[
        list[str] | None, typer.Argument(help="Korean, Thai, Greek or whole. Default: all.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Keep the models in this folder.")] = None,
) -> None:
    """Adapt the model on the test corpora in DATA, and print the figures and continuations of each case."""
    if unknown := set(cases or ()) - {*EXTENDED, WHOLE}:
        raise typer.BadParameter(f"there is no case {min(unknown)}")
    all_met = True
    for case in cases or [*EXTENDED, WHOLE]:
        adaptation = run(case, data, out)
        print(f"## {case}: {len(adaptation.new_ids):,} new rows, {adaptation.trained_tokens:,} tokens\n")
        tables = [*tables_of(adaptation), as_one_text(case, data, adaptation)]
        if case != WHOLE:
            met = targets(adaptation)
            all_met &= all(met.values())
            tables.append(
                Table("", ["Target", "Met"], [[name, "yes" if met[name] else "NO"] for name in met])
            )
        print(*(table.markdown() for table in tables), sep="\n\n", end="\n\n", flush=True)
    raise typer.Exit(0 if all_met else 1)


if __name__ == "__main__":
    typer.run(main)
