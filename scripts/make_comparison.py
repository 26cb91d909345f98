"""Rewrite the comparison in the guide to evaluating, from the tokenizers that make_model_cards.py saved.

    python scripts/make_comparison.py "$HFTOK_TEST_DATA"

The same run is written as a page to out/report.html. With --picture, Chromium draws the top of that page
into docs/images/report.png.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image

from hf_tokenizers_ext import load
from hf_tokenizers_ext.analysis import evaluate, html_report
from hf_tokenizers_ext.analysis.report import report_tables
from hf_tokenizers_ext.analysis.tables import SPEED, markdown_text

PROJECT = Path(__file__).resolve().parent.parent
MARKER = "<!-- written by scripts/make_comparison.py -->"
# The speed column says as much about the machine's load as about the tokenizers.
PICTURE_STYLE = "<style>tr > :nth-child(10), details ~ details { display: none }</style>"
PICTURE_SIZE = "1240,1546"


def take_picture(report: str, picture: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        page, shot = Path(scratch, "report.html"), Path(scratch, "report.png")
        page.write_text(report + PICTURE_STYLE, encoding="utf-8")
        flags = [
            *("--headless", "--hide-scrollbars", f"--window-size={PICTURE_SIZE}", f"--screenshot={shot}"),
            *(f"--user-data-dir={scratch}", "--disable-background-networking", "--disable-component-update"),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium needs this to start as root.
        ]
        subprocess.run(["chromium", *flags, page.as_uri()], check=True, capture_output=True)
        with Image.open(shot) as image:
            image.quantize(method=Image.Quantize.FASTOCTREE).save(picture, optimize=True)


def main(data: Annotated[Path, typer.Argument(exists=True, file_okay=False)], picture: bool = False) -> None:
    """Compare the recipes with GPT-2, cl100k and BERT on the test corpora in DATA."""
    recipes = PROJECT / "out" / "recipes"
    tokenizers = {
        "Our BPE": load(recipes / "wikitext-103-bpe-32k"),
        "Our unigram": load(recipes / "wikitext-103-unigram-32k"),
        "Our WordPiece": load(recipes / "wikitext-103-wordpiece-32k"),
        "GPT-2": load("openai-community/gpt2"),
        "cl100k": load(data / "vocab" / "cl100k_base.tiktoken", pattern="cl100k"),
        "BERT": load("google-bert/bert-base-uncased"),
    }
    corpora = {"WikiText test": data / "wikitext-2-raw" / "test.txt", "NTREX": data / "ntrex"}
    evaluations = evaluate(tokenizers, corpora)
    report = html_report(evaluations)
    (PROJECT / "out" / "report.html").write_text(report, encoding="utf-8")
    if picture:
        take_picture(report, PROJECT / "docs" / "images" / "report.png")

    # One figure over 16 languages together says little, so the guide shows English and the cost of each.
    _, english, _, costs, _ = report_tables(evaluations)
    sections = [
        f"**{markdown_text(table.title)}**\n\n{table.without(SPEED).markdown()}" for table in (english, costs)
    ]
    page = PROJECT / "docs" / "guides" / "evaluate-a-tokenizer.md"
    before, _, after = page.read_text(encoding="utf-8").split(MARKER)
    page.write_text("\n\n".join([before + MARKER, *sections, MARKER + after]), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
