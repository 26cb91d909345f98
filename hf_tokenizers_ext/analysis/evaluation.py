"""Measure several tokenizers in one pass over the data."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from ..corpus import read_batches
from ..corpus.reading import Corpus
from ..formats.opening.door import AnyTokenizer, open_tokenizer
from .audit import unreachable_ids
from .corpora import name_corpora, public_names, split_by_language
from .metrics import Metrics, Tally, probe, ratio
from .vocabulary import Tokenizer, Vocabulary, read_vocabulary

_TEXTS_PER_CALL = 1000
_SAMPLE_CHARACTERS = 160
_SHORTEST_GOOD_SAMPLE = 80


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What one tokenizer made of the data."""

    name: str
    """The name that the tokenizer was given under."""
    total: Metrics
    """The figures over all the data."""
    corpora: dict[str, Metrics]
    """The figures of each corpus, by name."""
    languages: dict[str, dict[str, Metrics]]
    """For each corpus of translations, the figures of each language, English first."""
    counts: Counter[int] = field(repr=False)
    """How often each id occurred."""
    tokenizer: Tokenizer = field(repr=False)
    """The tokenizer that was measured."""
    vocabulary: Vocabulary = field(repr=False)
    """The spelling and the bytes of each of its tokens."""
    samples: dict[tuple[str, ...], str] = field(repr=False)
    """A short text from each corpus, by `(corpus,)`, or for translations by `(corpus, language)`."""
    public_names: dict[str, str] = field(repr=False)
    """For each corpus, a name that reveals no local folder."""

    def published(self) -> Self:
        """A copy in which the corpora go by their `public_names`."""
        names = self.public_names
        return replace(
            self,
            corpora={names[corpus]: metrics for corpus, metrics in self.corpora.items()},
            languages={names[corpus]: metrics for corpus, metrics in self.languages.items()},
            samples={(names[corpus], *language): text for (corpus, *language), text in self.samples.items()},
            public_names={name: name for name in names.values()},
        )

    @property
    def vocab_size(self) -> int:
        """The number of tokens, including the added ones."""
        return len(self.vocabulary)

    @property
    def language_costs(self) -> dict[str, dict[str, float]]:
        """For each corpus of translations, each language's tokens divided by English's."""
        return {corpus: _costs(languages) for corpus, languages in self.languages.items()}

    @cached_property
    def unreachable_ids(self) -> list[int]:
        """Tokens that no text produces. Added and unknown tokens are left out.

        The cause may be a byte that UTF-8 never uses, a merge that an earlier one always prevents, the split
        pattern, the normalizer, or a unigram piece that scores less than its parts. On first use, each
        token's text is encoded alone and beside several kinds of character, and a partial character is
        completed in up to 2,116 seeded ways. That is a search and no proof: under an unusual pattern, a token
        that needs a longer context is listed wrongly.
        """
        return unreachable_ids(self.tokenizer, self.vocabulary, seen=self.counts)

    @cached_property
    def unseen_ids(self) -> list[int]:
        """Tokens that some text produces, but not this data. Added and unknown tokens are left out."""
        excused = {*self.vocabulary.added_ids, self.vocabulary.unknown_id, *self.unreachable_ids}
        return [id for id in self.vocabulary.pieces if id not in self.counts and id not in excused]

    def to_dict(self) -> dict[str, Any]:
        """The object that `hftok evaluate --json` prints.

        It has the fields of `total` at the top level, and `tokenizer`, `class`, `vocab_size`, `corpora`,
        `languages`, `language_costs`, `unreachable_ids` and `unseen_ids`. `unreachable_tokens` and
        `unseen_tokens` are the lengths of the last two.
        """
        return {
            "tokenizer": self.name,
            "class": type(self.tokenizer).__name__,
            "vocab_size": self.vocab_size,
            **asdict(self.total),
            "corpora": {name: asdict(metrics) for name, metrics in self.corpora.items()},
            "languages": {
                corpus: {language: asdict(metrics) for language, metrics in languages.items()}
                for corpus, languages in self.languages.items()
            },
            "language_costs": self.language_costs,
            "unreachable_tokens": len(self.unreachable_ids),
            "unseen_tokens": len(self.unseen_ids),
            "unreachable_ids": self.unreachable_ids,
            "unseen_ids": self.unseen_ids,
        }


class _Reading(NamedTuple):
    tallies: dict[str, Tally]  # The keys are the tokenizers' names.
    texts: int
    opening: list[str]  # A sample is drawn from these first texts.


def evaluate(tokenizers: Mapping[str, AnyTokenizer], data: Corpus | Mapping[str, Corpus]) -> list[Evaluation]:
    """Measure each of `{name: tokenizer}`, an object or its name or path, without special tokens.

    `data` is anything that `corpus.read_batches` takes, or `{name: corpus}`; each of several sources is a
    corpus of its own. The data is read once, and memory does not grow with it.

    A local folder or a glob is read as translations if it has one file for each language, and one is named as
    English, such as `eng.txt`, `en.txt`, `eng_Latn.txt` or `news.en`. If the files differ in their numbers of
    texts, a warning says so and no costs are given. Nothing checks that they say the same thing.

    An object is measured as it is, so one with dropout or sampling is measured on one random encoding. A name
    or a path runs on our kernels where `load` accepts it. It runs on transformers' own class if that class
    acts during a call, as Whisper's does, or may renumber a sentencepiece model; and, with a warning, if
    `load` refuses it. Remote code is never run. In a class without a `tokenizers` backend, such as ByT5's,
    only tokens like `<0xE3>` count as byte fallback.
    """
    corpora = name_corpora(data)
    if not isinstance(tokenizers, Mapping) or not tokenizers or not corpora:
        raise ValueError("evaluate needs at least one corpus, and tokenizers as {name: tokenizer}")
    opened = {name: open_tokenizer(source, "answers") for name, source in tokenizers.items()}
    for tokenizer in opened.values():
        probe(tokenizer, ["warm up", "漢字"])  # Loading tables and kernels must not count as encoding.

    readings: dict[str, dict[str, _Reading]] = {}
    for corpus, texts in corpora.items():
        sources = split_by_language(texts) or {corpus: texts}
        readings[corpus] = {part: _read(opened, source) for part, source in sources.items()}
        if not any(reading.texts for reading in readings[corpus].values()):
            raise ValueError(f"{corpus} holds no text to evaluate on")
    translated = [corpus for corpus, parts in readings.items() if _are_aligned(corpus, parts)]
    samples: dict[tuple[str, ...], str] = {}
    for corpus, parts in readings.items():
        samples |= _samples(corpus, parts, corpus in translated)

    evaluations = []
    for name, tokenizer in opened.items():
        vocabulary = read_vocabulary(tokenizer)
        tallies = {
            corpus: sum((reading.tallies[name] for reading in parts.values()), Tally())
            for corpus, parts in readings.items()
        }
        total = sum(tallies.values(), Tally())
        evaluation = Evaluation(
            name=name,
            total=total.metrics(vocabulary),
            corpora={corpus: tally.metrics(vocabulary) for corpus, tally in tallies.items()},
            languages={
                corpus: {
                    part: each.tallies[name].metrics(vocabulary) for part, each in readings[corpus].items()
                }
                for corpus in translated
            },
            counts=total.counts,
            tokenizer=tokenizer,
            vocabulary=vocabulary,
            samples=samples,
            public_names=public_names(data),
        )
        evaluations.append(evaluation)
    return evaluations


def _read(tokenizers: Mapping[str, Tokenizer], corpus: Corpus) -> _Reading:
    tallies = {name: Tally() for name in tokenizers}
    count = 0
    opening: list[str] = []
    for batch in read_batches(corpus):
        for start in range(0, len(batch), _TEXTS_PER_CALL):
            for name, tokenizer in tokenizers.items():
                # Each tokenizer gets new strings, because a string's cached UTF-8 would favor the second.
                texts = batch.slice(start, _TEXTS_PER_CALL).to_pylist()
                tallies[name].count(tokenizer, texts)
            opening = opening or [text[: _SAMPLE_CHARACTERS + 1] for text in texts]
        count += len(batch)
    return _Reading(tallies, count, opening)


def _are_aligned(corpus: str, languages: dict[str, _Reading]) -> bool:
    english, *others = languages
    for other in others:
        if languages[other].texts != languages[english].texts:
            warnings.warn(
                f"{corpus}: no cost per language, because {english} has {languages[english].texts:,} texts "
                f"and {other} has {languages[other].texts:,}; translations need the same number",
                stacklevel=2,
            )
            return False
    return bool(others)


def _costs(languages: dict[str, Metrics]) -> dict[str, float]:
    english = next(iter(languages.values()))
    return {language: ratio(metrics.tokens, english.tokens) for language, metrics in languages.items()}


def _samples(corpus: str, parts: dict[str, _Reading], translated: bool) -> dict[tuple[str, ...], str]:
    """Choose the first text that is longer than a heading. Translations give that text in each language."""
    first = next(reading.opening for reading in parts.values() if reading.texts)
    row = next((row for row, text in enumerate(first) if len(text) >= _SHORTEST_GOOD_SAMPLE), 0)
    texts: dict[tuple[str, ...], str] = {(corpus,): first[row]}
    if translated:
        row = min(row, *(len(reading.opening) - 1 for reading in parts.values()))
        texts = {(corpus, language): reading.opening[row] for language, reading in parts.items()}
    return {title: _shortened(text) for title, text in texts.items()}


def _shortened(text: str) -> str:
    """End at a space where there is one: half a word would show tokens that the corpus does not have."""
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    return text[:_SAMPLE_CHARACTERS] if " " not in text[_SHORTEST_GOOD_SAMPLE:] else text.rpartition(" ")[0]
