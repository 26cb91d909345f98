"""Count tokens by algorithm and by split pattern, and with superwords and parity, for the guides.

    python scripts/measure_vocabularies.py "$HFTOK_TEST_DATA"

It prints the tables and redraws the plot. Every count is of held-out text, as a saved folder encodes it.

Algorithms and superwords are trained on the first nine tenths of the documents, and counted on the rest.
English is 31 MB of Wikipedia and Japanese 15 MB of Aozora Bunko, line by line. Python is the running Python's
standard library, file by file. Superwords use the pattern `cl100k`. Patterns and parity are trained on the
first lines of NTREX-128 (Federmann, Kocmi and Xin, 2022), and counted on its last 497.
"""

import platform
import sysconfig
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from benchmarking.parity_trial import parity_trial
from benchmarking.timing import read_lines

from hf_tokenizers_ext import TrainingConfig, load
from hf_tokenizers_ext.analysis.plots import line_plot
from hf_tokenizers_ext.analysis.tables import Table
from hf_tokenizers_ext.training import count_pieces, train_from_counts
from hf_tokenizers_ext.training.counting import PreTokenCounts

PLOT = Path(__file__).resolve().parent.parent / "docs" / "images" / "superwords.svg"

PLOTTED_SIZES = (4000, 8000, 16_000, 32_000, 64_000, 128_000)
SIZES = (32_000, 64_000)
PATTERNS = ("qwen35", "o200k", "cl100k", "qwen", "gpt2")
TRANSITION = 0.6  # This share of the vocabulary is filled before merges may span words.
VARIANTS: dict[str, dict[str, Any]] = {
    "The defaults, with the transition at 60%": {},
    **{f"Transition at {share:.0%}": {"transition": share} for share in (0.4, 0.75, 0.9)},
    **{f"At most {words} words": {"max_token_words": words} for words in (2, 3)},
    "Any number of words": {"max_token_words": None},
    "K-EXAONE's phrase pattern": {"phrase_pattern": "k-exaone"},
    "The SuperBPE authors' phrase pattern": {
        "phrase_pattern": r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"
    },
}


class Trial:
    """Trains on the first nine tenths of some documents, and counts the tokens of the rest."""

    def __init__(self, documents: list[str]) -> None:
        cut = len(documents) * 9 // 10
        self._learned, self._rest = documents[:cut], documents[cut:]
        self._counts: dict[object, PreTokenCounts] = {}
        self._tokens: dict[str, int] = {}

    def tokens(self, size: int, transition: float | None = TRANSITION, **settings: Any) -> int:
        """The count with superwords, or with ordinary BPE if `transition` is None."""
        after = round(transition * size) if transition else None
        return self.tokens_with(vocab_size=size, pattern="cl100k", superwords_after=after, **settings)

    def tokens_with(self, **settings: Any) -> int:
        config = TrainingConfig(show_progress=False, **settings)
        if (recipe := config.to_json()) not in self._tokens:
            if (key := config.counting_key()) not in self._counts:
                self._counts[key] = count_pieces(config, self._learned)
            (self._tokens[recipe],) = count_tokens(config, self._counts[key], [self._rest])
        return self._tokens[recipe]

    def saving(self, size: int, **settings: Any) -> str:
        return f"{1 - self.tokens(size, **settings) / self.tokens(size, None):.1%}"


def count_tokens(config: TrainingConfig, counts: PreTokenCounts, texts: list[list[str]]) -> list[int]:
    with TemporaryDirectory() as folder:
        train_from_counts(config, counts).save_pretrained(folder)
        tokenizer = load(folder)
    if len(tokenizer) < config.vocab_size:
        raise ValueError(f"the corpus is too small for {config.vocab_size:,} tokens")
    return [len(tokenizer.encode_flat(each)[0]) for each in texts]


def lines_of(path: Path) -> list[str]:
    return [f"{line}\n" for line in read_lines(path)]


def standard_library() -> list[str]:
    """Whole files, without the tests, which not every installation has."""
    library = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "test", "tests", "idle_test"}
    files = (
        path for path in sorted(library.rglob("*.py")) if left_out.isdisjoint(path.relative_to(library).parts)
    )
    return [path.read_text(encoding="utf-8", errors="replace") for path in files]


def algorithms_table(trials: Mapping[str, tuple[Trial, tuple[int, ...]]]) -> Table:
    """WordPiece is left out, because it saves tokens by dropping white space."""
    rows = [
        [name, *(f"{trial.tokens_with(vocab_size=16_000, algorithm=each):,}" for each in ("bpe", "unigram"))]
        for name, (trial, _) in trials.items()
    ]
    return Table("", ["Text", "Tokens with BPE", "With unigram"], rows)


def patterns_table(data: Path) -> Table:
    def tokens(pattern: str, size: int, learned: list[str], held_out: list[str]) -> str:
        config = TrainingConfig(vocab_size=size, pattern=pattern, show_progress=False)
        with warnings.catch_warnings(action="ignore"):  # A pattern that cuts words may not fill the size.
            tokenizer = train_from_counts(config, count_pieces(config, learned))
        return f"{len(tokenizer.encode_flat(held_out)[0]):,}"

    hindi, english = (read_lines(data / "ntrex" / f"{name}.txt") for name in ("hin", "eng"))
    train, test = (read_lines(data / "wikitext-2-raw" / f"{split}.txt") for split in ("train", "test"))
    trials = {
        "Hindi, 4,000": (4000, hindi[:1500], hindi[1500:]),
        "English, 4,000": (4000, english[:1500], english[1500:]),
        "WikiText-2, 16,000": (16_000, train, test),
    }
    rows = [[pattern, *(tokens(pattern, *trial) for trial in trials.values())] for pattern in PATTERNS]
    return Table("", ["Pattern", *trials], rows)


def corpora_table(trials: Mapping[str, tuple[Trial, tuple[int, ...]]]) -> Table:
    rows = [
        [name, f"{size:,}", f"{trial.tokens(size, None):,}", f"{trial.tokens(size):,}", trial.saving(size)]
        for name, (trial, sizes) in trials.items()
        for size in sizes
    ]
    return Table("", ["Text", "Vocabulary", "Tokens with BPE", "With superwords", "Saved"], rows)


def settings_table(trial: Trial) -> Table:
    rows = [[name, *(trial.saving(size, **chosen) for size in SIZES)] for name, chosen in VARIANTS.items()]
    return Table("", ["Settings", *(f"Saved at {size:,}" for size in SIZES)], rows)


def parity_table(data: Path) -> Table:
    with TemporaryDirectory() as folder:
        files = parity_trial(data / "ntrex", data / "corpora" / "enwiki.txt", Path(folder))
        both = TrainingConfig(
            vocab_size=16_000, pattern="o200k", superwords_after=9600, show_progress=False, **files
        )
        counts, tests = count_pieces(both), [lines_of(Path(source.path)) for source in both.held_out]
        plain = both.replace(parity={}, superwords_after=None)
        results = {
            "BPE": count_tokens(plain, count_pieces(plain), tests),
            "Parity": count_tokens(both.replace(superwords_after=None), counts, tests),
            "Parity and superwords": count_tokens(both, counts, tests),
        }
    english = list(both.parity).index("en")
    rows = [
        [name, *(f"{n:,}" for n in (sum(each), each[english], max(each))), f"{max(each) / min(each):.2f}"]
        for name, each in results.items()
    ]
    return Table("", ["Training", "All languages", "English", "The costliest", "Costliest ÷ cheapest"], rows)


def plot(trial: Trial) -> str:
    series = {
        name: (PLOTTED_SIZES, [trial.tokens(size, transition) / 1000 for size in PLOTTED_SIZES])
        for name, transition in {"BPE": None, "With superwords": TRANSITION}.items()
    }
    return line_plot(
        series,
        x_label="Vocabulary size",
        y_label="Thousands of tokens in held-out English",
        log_x=True,
        markers=True,
    )


def main(data: Annotated[Path, typer.Argument(exists=True, file_okay=False, resolve_path=True)]) -> None:
    """Train on the test corpora in DATA, print the tables of the guides, and redraw the plot."""
    english = Trial(lines_of(data / "corpora" / "enwiki.txt"))
    trials = {
        "English": (english, SIZES),
        "Japanese": (Trial(lines_of(data / "corpora" / "aozora.txt")), SIZES),
        # The standard library is too small to fill 64,000 tokens.
        f"Python {platform.python_version()}": (Trial(standard_library()), (16_000, 32_000)),
    }
    superwords = corpora_table(trials), settings_table(english)
    for table in algorithms_table(trials), patterns_table(data), *superwords, parity_table(data):
        print(table.markdown(), end="\n\n")
    PLOT.write_text(plot(english), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
