"""Matching the tokens of any two vocabularies by the text that they stand for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from transformers import PreTrainedTokenizerBase

from ...analysis.metrics import probe
from ...analysis.vocabulary import Vocabulary, is_whole_text, read_vocabulary, without_sampling
from .id_map import OldIds, id_count

# A piece of text is encoded after one of these characters, so that it does not count as the start of a text.
# The first that the old tokenizer keeps apart from the piece is used.
_LEADS = "0q§"


def match_tokens(
    old: PreTrainedTokenizerBase, source: Vocabulary, new: PreTrainedTokenizerBase, names: Mapping[str, str]
) -> tuple[dict[int, int], OldIds]:
    """The old id of each shared token by its new id, and for every new id the old ids that it starts from.

    `source` is the vocabulary of `old`, and `names` gives the new spelling of each renamed added token.

    A special token that `old` lacks has no parts, nor has a second token for one text, such as `<0x41>`
    beside `A`. As a copy of another row, it would take half of the probability of that row.
    """
    target = read_vocabulary(new)
    old_groups, new_groups = _ids_by_text(source, names), _ids_by_text(target, {})
    kept = {
        new_id: old_id
        for text, ids in new_groups.items()
        for new_id, old_id in zip(ids, old_groups.get(text, ()), strict=False)
    }
    special = {id_ for id_, token in new.added_tokens_decoder.items() if token.special}
    unmatched = {
        ids[0]: text for text, ids in new_groups.items() if text and not (ids[0] in kept or ids[0] in special)
    }
    parts = _encoded(old, {id_: text.decode() for id_, text in unmatched.items() if is_whole_text(text)})
    parts |= {
        id_: list(_longest_tokens(text, old_groups)) for id_, text in unmatched.items() if id_ not in parts
    }
    parts |= {new_id: [old_id] for new_id, old_id in kept.items()}
    return kept, [parts.get(id_, []) for id_ in range(id_count(new))]


def _ids_by_text(vocabulary: Vocabulary, names: Mapping[str, str]) -> dict[bytes | None, list[int]]:
    """Of the tokens for one text, the one that encoding gives is first. The unknown token has no text."""

    def precedence(id_: int) -> tuple[bool, bool, int, int]:
        return id_ in vocabulary.byte_rows, id_ not in vocabulary.added_ids, len(vocabulary.pieces[id_]), -id_

    groups = defaultdict[bytes | None, list[int]](list)
    for id_ in sorted(vocabulary.pieces, key=precedence):
        renamed = names.get(vocabulary.pieces[id_])
        text = renamed.encode() if renamed else vocabulary.running_text(id_)
        groups[None if id_ == vocabulary.unknown_id else text].append(id_)
    return dict(groups)


def _encoded(tokenizer: PreTrainedTokenizerBase, texts: Mapping[int, str]) -> dict[int, list[int]]:
    """The ids that each of `texts` has in the middle of a longer text."""
    tokenizer = without_sampling(tokenizer)

    def encode(batch: list[str]) -> list[list[int]]:
        return probe(tokenizer, batch) if batch else []

    found: dict[int, list[int]] = {}
    for lead in (*_LEADS, ""):
        # A digit before a number would shift the groups into which some tokenizers split its digits.
        keys = [key for key in texts if key not in found and not (lead.isdigit() and texts[key][0].isdigit())]
        (start,) = encode([lead]) if lead else [[]]
        for key, ids in zip(keys, encode([lead + texts[key] for key in keys]), strict=True):
            if ids[: len(start)] == start and len(ids) > len(start):
                found[key] = ids[len(start) :]
    return found


def _longest_tokens(data: bytes, ids_by_text: Mapping[bytes | None, list[int]]) -> Iterator[int]:
    """Cover bytes that cannot be encoded, such as half a character, with the longest token at each step."""
    while data:
        length = next((length for length in range(len(data), 0, -1) if data[:length] in ids_by_text), 1)
        yield from ids_by_text.get(data[:length], [])[:1]
        data = data[length:]
