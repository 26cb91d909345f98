"""Superwords and parity in plain Python, from raw text to merges. Nothing is kept between two merges."""

from collections import Counter
from itertools import pairwise

import regex

from hf_tokenizers_ext.runtime.steps.patterns.named import pattern_source
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell, unspell


def merged(ids, pair, new):
    result = []
    for id_ in ids:
        if result and (result[-1], id_) == pair:
            result[-1] = new
        else:
            result.append(id_)
    return result


def encoded(texts, pattern, merges):
    """Each pre-token as a list of spelled tokens. The pattern must match every character."""
    rows = [list(spell(found.encode())) for text in texts for found in regex.findall(pattern, text)]
    for pair in merges:
        rows = [merged(row, pair, "".join(pair)) for row in rows]
    return rows


def best_pair(config, rows, merges, spans_words):
    counts = Counter(pair for row in rows for pair in pairwise(row))

    def is_allowed(pair):
        text = unspell("".join(pair))
        too_long = config.max_token_length and len(text) > config.max_token_length
        too_many_words = spans_words and config.max_token_words and len(text.split()) > config.max_token_words
        return counts[pair] >= config.min_frequency and not too_long and not too_many_words

    allowed = list(filter(is_allowed, counts))
    if config.parity:
        return max(allowed, key=lambda pair: (counts[pair], pair), default=None)
    id_of = [*sorted(ALPHABET), *map("".join, merges)].index
    return min(allowed, key=lambda pair: (-counts[pair], *map(id_of, pair)), default=None)


def textbook_merges(config, corpora, translations=()):
    """`corpora` holds the texts of each language, and `translations` its translation."""
    merges, first = [], len(config.first_tokens) + len(ALPHABET)
    stages = [(pattern_source(config.pattern), config.superwords_after or config.vocab_size, False)]
    if config.superwords_after:
        stages.append((config.phrases, config.vocab_size, True))
    for pattern, size, spans_words in stages:
        while first + len(merges) < size:
            if config.parity and len(merges) >= config.parity_after:
                costs = [sum(map(len, encoded(texts, pattern, merges))) for texts in translations]
                in_turn = [corpora[n] for n in sorted(range(len(corpora)), key=lambda n: -costs[n])]
            else:
                in_turn = [[text for texts in corpora for text in texts]]
            offers = (
                best_pair(config, encoded(each, pattern, merges), merges, spans_words) for each in in_turn
            )
            if (pair := next(filter(None, offers), None)) is None:
                break
            merges.append(pair)
    return merges
