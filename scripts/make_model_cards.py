"""Run the recipes in configs/ on the test corpora, and write their cards to model_cards/.

    python scripts/make_model_cards.py "$HFTOK_TEST_DATA"

The corpora hold only a part of WikiText, so each recipe keeps its settings but reads stand-in text, and its
card says which. The tokenizers are saved under out/recipes/.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from benchmarking.parity_trial import LANGUAGES, parity_trial

from hf_tokenizers_ext import TrainingConfig, train

PROJECT = Path(__file__).resolve().parent.parent

WIKITEXT_PART = (
    "the first 9% of the training split of WikiText-2 (raw), by Wikipedia contributors, "
    "collected by Merity, Xiong, Bradbury and Socher (2016)"
)
ARTICLES = "1,906 English Wikipedia articles by Wikipedia contributors, from JohanMadsen/02807_Project"
WIKITEXT_HELD_OUT = "The held-out text is WikiText's complete validation and test splits."


def stand_ins(data: Path, scratch: Path) -> dict[str, dict[str, Any]]:
    """For each recipe, the settings that replace its own."""
    wikitext, articles = data / "wikitext-2-raw", data / "corpora" / "enwiki.txt"
    english = {"data_license": "CC BY-SA 3.0", "language": ["en"]}
    held_out = [wikitext / "validation.txt", wikitext / "test.txt"]

    def instead_of_wikitext_103(algorithm: str) -> dict[str, Any]:
        description = (
            f"Not WikiText-103, which the recipe names, but {WIKITEXT_PART}; and {ARTICLES}, "
            f"none of them in WikiText's validation or test split. {WIKITEXT_HELD_OUT}"
        )
        return {
            "data": [wikitext / "train.txt", articles],
            "held_out": held_out,
            "card": {
                "title": f"{algorithm} on a sample of English Wikipedia",
                "data": description,
                **english,
            },
        }

    return {
        "wikitext-2-bpe-16k": {
            "data": [wikitext / "train.txt"],
            "held_out": held_out,
            "card": {
                "title": "Byte-level BPE on a part of WikiText-2",
                "data": f"Only {WIKITEXT_PART}. {WIKITEXT_HELD_OUT}",
                "datasets": ["Salesforce/wikitext"],
                **english,
            },
        },
        "wikitext-103-bpe-32k": instead_of_wikitext_103("Byte-level BPE"),
        "wikitext-103-superword-bpe-32k": instead_of_wikitext_103("Byte-level BPE with superwords"),
        "wikitext-103-unigram-32k": instead_of_wikitext_103("Unigram"),
        "wikitext-103-wordpiece-32k": instead_of_wikitext_103("WordPiece"),
        "multilingual-chat-bpe-16k": {
            **parity_trial(data / "ntrex", articles, scratch),
            "card": {
                "title": "Multilingual byte-level BPE for chat, on a little news and English Wikipedia",
                "data": (
                    "Not the Wikipedia dumps that the recipe names, but lines 1 to 1,200 of NTREX-128 "
                    "(Federmann, Kocmi and Xin, 2022) in each language, and for English also a sample of "
                    f"{ARTICLES}. The languages were balanced on lines 1,201 to 1,500, and the held-out text "
                    "is the remaining lines. That is too little text for a tokenizer in real use."
                ),
                "data_license": "CC BY-SA 4.0 (NTREX-128), CC BY-SA 3.0 (Wikipedia)",
                "language": list(LANGUAGES.values()),
            },
        },
        "japanese-english-unigram-50k": {
            "data": [data / "corpora" / "aozora.txt", {"path": str(articles), "weight": 0.5}],
            "held_out": [data / "ntrex" / "jpn.txt", data / "ntrex" / "eng.txt"],
            "card": {
                "title": "Unigram on Japanese literature and English Wikipedia",
                "data": (
                    "Not the Wikipedia dumps that the recipe names, but 467 Japanese works typed by Aozora "
                    f"Bunko's volunteers, and a seeded half of the lines of {ARTICLES}. The held-out text is "
                    "news from NTREX-128 (Federmann, Kocmi and Xin, 2022; CC BY-SA 4.0)."
                ),
                "data_license": "public domain (Japanese), CC BY-SA 3.0 (English)",
                "language": ["ja", "en"],
            },
        },
    }


def main(data: Annotated[Path, typer.Argument(exists=True, file_okay=False, resolve_path=True)]) -> None:
    """Train every recipe on the test corpora in DATA, and rewrite model_cards/."""
    cards = PROJECT / "model_cards"
    cards.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        for recipe, settings in stand_ins(data, Path(scratch)).items():
            tokenizer = train(TrainingConfig.from_file(PROJECT / "configs" / f"{recipe}.yaml", **settings))
            tokenizer.save_pretrained(PROJECT / "out" / "recipes" / recipe)
            (cards / f"{recipe}.md").write_text(tokenizer.attachments["README.md"], encoding="utf-8")
            print(f"model_cards/{recipe}.md")


if __name__ == "__main__":
    typer.run(main)
