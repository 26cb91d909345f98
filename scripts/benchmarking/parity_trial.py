"""The trial of parity: a little news in 16 languages, and a hundred times as much English beside it."""

from pathlib import Path
from typing import Any

from .timing import read_lines

LANGUAGES = {
    "arb": "ar",
    "deu": "de",
    "ell": "el",
    "eng": "en",
    "fra": "fr",
    "heb": "he",
    "hin": "hi",
    "jpn": "ja",
    "kor": "ko",
    "rus": "ru",
    "spa": "es",
    "swa": "sw",
    "tha": "th",
    "tur": "tr",
    "vie": "vi",
    "zho-CN": "zh",
}
USES = {"train": slice(1200), "parity": slice(1200, 1500), "test": slice(1500, None)}


def parity_trial(ntrex: Path, english: Path, folder: Path) -> dict[str, Any]:
    """Divide NTREX's lines among files in `folder`, and give the settings of a recipe that name them."""
    files: dict[str, dict[str, str]] = {use: {} for use in USES}
    for name, language in LANGUAGES.items():
        lines = read_lines(ntrex / f"{name}.txt")
        for use, part in USES.items():
            files[use][language] = str(path := folder / f"{language}-{use}.txt")
            path.write_text("".join(f"{line}\n" for line in lines[part]), encoding="utf-8")
    data = [*files["train"].items(), ("en", str(english))]
    return {
        "data": [{"path": path, "language": language} for language, path in data],
        "parity": files["parity"],
        "held_out": list(files["test"].values()),
    }
