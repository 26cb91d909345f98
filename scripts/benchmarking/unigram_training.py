"""Training a unigram vocabulary against sentencepiece, and a WordPiece vocabulary against `tokenizers`."""

import io
import os
from functools import partial
from itertools import chain, product
from pathlib import Path

from .cells import Cell, Goal
from .engines import import_engine
from .jobs import WARM_UP, Figures
from .timing import batches, memory_gauge, read_lines, timed

HELD_OUT = 10  # One batch of lines in this many is kept for counting tokens.

CELLS = [
    *(
        Cell(
            f"training: unigram, {corpus}, {size:,}",
            {
                "ours": ("unigram_training.unigram", corpus, str(size)),
                "sentencepiece": ("unigram_training.by_sentencepiece", corpus, str(size)),
            },
            [
                Goal("s", ["sentencepiece"], at_least=10),
                Goal("MB", ["sentencepiece"], at_most=1),
                Goal("tokens", ["sentencepiece"], at_most=1.01),
            ],
        )
        for corpus, size in product(("English", "Japanese", "code"), (16_000, 64_000))
    ),
    Cell(
        "training: WordPiece",
        {
            "ours": ("unigram_training.wordpiece", "native"),
            "backend tokenizers": ("unigram_training.wordpiece", "tokenizers"),
        },
        [Goal("s", ["backend tokenizers"], at_least=3)],
    ),
]


def unigram(corpus: str, size: str) -> Figures:
    library, (lines, held_out) = import_engine("ours"), _split(corpus)
    config = library.TrainingConfig(algorithm="unigram", vocab_size=int(size), show_progress=False)
    library.train(config.replace(vocab_size=300), WARM_UP)
    peak = memory_gauge()
    seconds, tokenizer = timed(partial(library.train, config, iter(lines)))
    return {"s": seconds, "MB": peak(), "tokens": int(tokenizer.count_tokens(held_out).sum())}


def by_sentencepiece(corpus: str, size: str) -> Figures:
    """The library by itself, with the settings that our defaults stand for."""
    library, (lines, held_out), model = import_engine("sentencepiece"), _split(corpus), io.BytesIO()
    run = partial(
        library.SentencePieceTrainer.train,
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=int(size),
        hard_vocab_limit=False,
        pad_id=3,
        byte_fallback=True,
        character_coverage=0.9999,
        max_sentencepiece_length=16,
        max_sentence_length=1 << 20,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=len(os.sched_getaffinity(0)),
        minloglevel=2,
    )
    peak = memory_gauge()
    figures = {"s": timed(run)[0], "MB": peak()}
    encoded = library.SentencePieceProcessor(model_proto=model.getvalue()).encode(held_out)
    return figures | {"tokens": sum(map(len, encoded))}


def wordpiece(backend: str) -> Figures:
    library, lines = import_engine("ours"), read_lines(Path("English.txt"))
    config = library.TrainingConfig(algorithm="wordpiece", backend=backend, show_progress=False)
    library.train(config.replace(vocab_size=300), WARM_UP)
    return {"s": timed(partial(library.train, config, iter(lines)))[0]}


def _split(corpus: str) -> tuple[list[str], list[str]]:
    """The lines to train on, and the lines to count tokens on."""
    parts = batches(read_lines(Path(f"{corpus}.txt")))
    trained_on = (part for number, part in enumerate(parts) if number % HELD_OUT)
    return list(chain(*trained_on)), list(chain(*parts[::HELD_OUT]))
