"""Counting for parity: each language on its own, and its translation of the common text."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..corpus import Source, read_batches
from ..corpus.reading import Corpus, as_sources
from ..corpus.reading.listing import file_states
from ..corpus.reading.rows import byte_lengths
from .counting import MAX_DISTINCT_BYTES, PreTokenCounter, PreTokenCounts

# The limit is for all languages together, since translations are never sampled.
MAX_TRANSLATED_BYTES = 16_000_000


def by_language(sources: Sequence[Source], parity: Mapping[str, Source]) -> dict[str, list[Source]]:
    """The sources of each language, in the order of `parity`."""
    groups: dict[str, list[Source]] = {language: [] for language in parity}
    for source in sources:
        if source.language is None:
            raise ValueError(f"parity needs a language for every source, and {source.path} has none")
        if source.language not in groups:
            raise ValueError(f"the language {source.language} has no translation under parity")
        groups[source.language].append(source)
    if missing := [language for language, group in groups.items() if not group]:
        raise ValueError(f"the language {missing[0]} has a translation, but no source to train on")
    return groups


def count_languages(
    counter: PreTokenCounter,
    corpus: Corpus,
    parity: Mapping[str, Source],
    scheduler: str | None,
    show_progress: bool,
) -> PreTokenCounts:
    """Count the corpus language by language, and each translation.

    The languages get equal parts of the counter's room, and what a small one leaves goes to the rest.
    """
    if (sources := as_sources(corpus)) is None:
        raise ValueError("parity needs sources that have a language, not texts from Python")
    groups = by_language(sources, parity)
    _require_equal_translations(parity)
    for language, group in groups.items():
        if next(read_batches(group), None) is None:
            raise ValueError(f"the sources of the language {language} hold no text")

    stored_bytes = {name: sum(size for _, size, _ in file_states(group)) for name, group in groups.items()}
    sample_bytes = counter.sample_bytes and max(counter.sample_bytes // len(groups), 1)
    room, counted = counter.max_bytes or MAX_DISTINCT_BYTES, dict[str, PreTokenCounts]()
    for language in sorted(groups, key=stored_bytes.__getitem__):
        each = replace(counter, max_bytes=room // (len(groups) - len(counted)), sample_bytes=sample_bytes)
        counted[language] = each.count(
            groups[language], scheduler=scheduler, show_progress=show_progress, title=f"Counting {language}"
        )
        room -= counted[language].room_taken
    languages = [counted[language] for language in groups]
    whole = replace(counter, max_pieces=None, sample_bytes=None, max_bytes=None)
    translations = tuple(map(whole.count, parity.values()))
    return replace(counter.sum_of(languages), languages=tuple(languages), translations=translations)


def _require_equal_translations(parity: Mapping[str, Source]) -> None:
    lengths = {}
    for language, source in parity.items():
        lengths[language] = text_bytes = 0
        for texts in read_batches(source):
            lengths[language] += len(texts)
            text_bytes += int(byte_lengths(texts).sum())
            if text_bytes * len(parity) > MAX_TRANSLATED_BYTES:
                raise ValueError(
                    f"the translation into {language} is over {MAX_TRANSLATED_BYTES // len(parity):,} bytes: "
                    "a few hundred sentences are enough"
                )
        if not lengths[language]:
            raise ValueError(f"the translation into {language} holds no text")
    (first, length), *others = lengths.items()
    for language, other in others:
        if other != length:
            raise ValueError(
                f"the translations must be of one text, but {first} has {length:,} documents "
                f"and {language} has {other:,}"
            )
