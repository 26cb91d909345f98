"""Parity-aware BPE (Foroutan and others, 2025): each merge serves the language that is worst off.

A language is worst off if its translation of a common text takes the most tokens. Its most frequent pair is
merged, in every language. Ties go as in `tokenizers`' `ParityBpeTrainer`: to the first language, and to the
pair whose spellings sort last.

All words share one index, language after language and then the translations, which count for no pair. So a
pair's occurrences in one language lie side by side, and its count there is not kept up to date but added up
afresh when it reaches the top of that language's heap.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...runtime.jit.compiler import inlined, kernel
from ...runtime.text.byte_alphabet import ALPHABET
from ..counting import MAX_PIECE_BYTES
from .merge_learner import Merge, in_rounds
from .pair_heap import ENTRY, push, replace_top
from .pair_index import NONE, Limits, PairIndex, Words, index_pairs, merge_pair

# A language's words are the nodes from `start` to `stop`, and its translation takes `cost` tokens.
LANGUAGE = np.dtype([("start", "i8"), ("stop", "i8"), ("cost", "i8"), ("heap_size", "i8")])
PAIRS_PER_NODE = 3  # A node starts one pair at first, and the merge that removes it makes two more.

_SPELLING_ORDER = bytes(map(sorted(ALPHABET).index, ALPHABET))


class _Learner(NamedTuple):
    shared: PairIndex
    languages: np.ndarray
    heaps: np.ndarray  # Each language has a heap.
    seen: np.ndarray  # The array holds one number, and the pairs from that one on are on no heap yet.
    language_of: np.ndarray  # Each word has the number of its language.
    in_translation: np.ndarray  # Each word has the number of times that it occurs in a translation.
    # All tokens lie here end to end, in bytes that sort as the alphabet's characters do.
    spellings: np.ndarray
    spelling_starts: np.ndarray


def learn_parity_merges(
    corpora: Sequence[Words],
    translations: Sequence[Words],
    texts: Sequence[bytes],
    max_merges: int,
    limits: Limits,
) -> Iterator[Merge]:
    """Up to `max_merges` merges for the languages, whose words are `corpora`, numbered as by `learn_merges`.

    There is a translation for each corpus, but a single corpus needs none.
    """
    parts = [*corpora, *translations]
    words = Words.joined(parts)
    edges = np.cumsum([0, *(len(corpus.ids) for corpus in corpora)])
    languages = np.zeros(len(corpora), LANGUAGE)
    languages["start"], languages["stop"] = edges[:-1], edges[1:]
    languages["cost"][: len(translations)] = [each.counts @ np.diff(each.offsets) for each in translations]
    is_translated, language_of = divmod(
        np.repeat(np.arange(len(parts)), [len(part.counts) for part in parts]), len(corpora)
    )
    in_translation = words.counts * is_translated

    known = np.frombuffer(b"".join(texts).translate(_SPELLING_ORDER), np.uint8)
    longest = min(int(np.diff(words.offsets).max(initial=0)) * max(map(len, texts)), MAX_PIECE_BYTES)
    learner = _Learner(
        shared=index_pairs(words._replace(counts=words.counts - in_translation), texts, max_merges, limits),
        languages=languages,
        heaps=np.empty(PAIRS_PER_NODE * edges[-1], ENTRY),
        seen=np.zeros(1, np.int64),
        language_of=language_of,
        in_translation=in_translation,
        spellings=np.empty(len(known) + longest * min(max_merges, len(words.ids)), np.uint8),
        spelling_starts=np.cumsum([0, *map(len, texts), *[0] * max_merges]),
    )
    learner.spellings[: len(known)] = known
    return in_rounds(partial(_make_fair_merges, learner), max_merges)


@kernel
def _make_fair_merges(learner: _Learner, merges: np.ndarray) -> int:
    index, row = learner.shared, 0
    while row < len(merges):
        _queue_new_pairs(learner)
        language = _costliest(learner.languages)
        if language == NONE:
            break
        best, count = _pop_best(learner, language)
        if best == NONE:
            continue  # The language's heap is empty now, so it will not be chosen again.
        pair = index.pairs[best]
        merges[row, 0], merges[row, 1], merges[row, 2] = pair.left, pair.right, count
        row += 1
        _spell(learner, index.sizes[0].tokens, pair.left, pair.right)
        merge_pair(index, best)
        for place in index.occurrences[_first_from(index, best, learner.languages[-1].stop) : pair.stop]:
            word = index.nodes[place].word
            learner.languages[learner.language_of[word]].cost -= learner.in_translation[word]
    return row


@inlined
def _costliest(languages: np.ndarray) -> int:
    found = NONE
    for number in range(len(languages)):
        if languages[number].heap_size and (found == NONE or languages[number].cost > languages[found].cost):
            found = number
    return found


@inlined
def _queue_new_pairs(learner: _Learner) -> None:
    """Put each new pair on the heap of every language that has it often enough."""
    index = learner.shared
    for pair in range(learner.seen[0], index.sizes[0].pairs):
        at = index.pairs[pair].start
        while at != NONE and at < index.pairs[pair].stop:
            place = index.occurrences[at]
            if place >= learner.languages[-1].stop:
                break
            language = learner.languages[learner.language_of[index.nodes[place].word]]
            count, at = _add_up(index, pair, at, language.stop)
            if count >= index.min_count:
                heap = learner.heaps[PAIRS_PER_NODE * language.start :]
                push(heap, language.heap_size, count, pair, _sorts_later, learner)
                language.heap_size += 1
    learner.seen[0] = index.sizes[0].pairs


@inlined
def _pop_best(learner: _Learner, number: int) -> tuple[int, int]:
    """The language's most frequent pair and its count there, or NONE."""
    index, language = learner.shared, learner.languages[number]
    heap = learner.heaps[PAIRS_PER_NODE * language.start :]
    while language.heap_size:
        top = pair = heap[0].pair
        found = count = _add_up(index, top, _first_from(index, top, language.start), language.stop)[0]
        is_best = count == heap[0].count
        if is_best or count < index.min_count:
            language.heap_size -= 1
            count, pair = heap[language.heap_size].count, heap[language.heap_size].pair
        replace_top(heap, language.heap_size, count, pair, _sorts_later, learner)
        if is_best:
            return top, found
    return NONE, 0


@inlined
def _first_from(index: PairIndex, pair: int, place: int) -> int:
    """Where the pair's occurrences at `place` and beyond begin."""
    low, high = int(index.pairs[pair].start), int(index.pairs[pair].stop)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if index.occurrences[middle] < place else (low, middle)
    return low


@inlined
def _add_up(index: PairIndex, pair: int, at: int, stop_place: int) -> tuple[int, int]:
    """The pair's count from occurrence `at` up to the node `stop_place`, and the next occurrence."""
    count, previous = 0, NONE
    while at < index.pairs[pair].stop and index.occurrences[at] < stop_place:
        place = index.occurrences[at]
        if place != previous and index.nodes[place].pair == pair:
            count += index.weights[index.nodes[place].word]
        at, previous = at + 1, place
    return count, at


@inlined
def _spell(learner: _Learner, new: int, left: int, right: int) -> None:
    starts = learner.spelling_starts
    end = starts[new]
    for part in left, right:
        for letter in learner.spellings[starts[part] : starts[part + 1]]:
            learner.spellings[end] = letter
            end += 1
    starts[new + 1] = end


@inlined
def _sorts_later(learner: _Learner, number: int, rival_number: int) -> bool:
    pair, rival = learner.shared.pairs[number], learner.shared.pairs[rival_number]
    token, other = (pair.right, rival.right) if pair.left == rival.left else (pair.left, rival.left)
    starts = learner.spelling_starts
    ours = learner.spellings[starts[token] : starts[token + 1]]
    theirs = learner.spellings[starts[other] : starts[other + 1]]
    for at in range(min(len(ours), len(theirs))):
        if ours[at] != theirs[at]:
            return ours[at] > theirs[at]
    return len(ours) > len(theirs)
