"""What each kernel computes, in plain Python."""

from itertools import pairwise

FALLBACK_SCORE = -10_000_000


def bpe(piece, merges):
    """Merge the lowest-ranked pair, the leftmost first. `piece` is a sequence of one-byte tokens."""
    ranks = {tuple(pair): rank for rank, pair in enumerate(merges)}
    tokens = list(piece)
    while candidates := [(ranks[pair], at) for at, pair in enumerate(pairwise(tokens)) if pair in ranks]:
        _, at = min(candidates)
        tokens[at : at + 2] = [tokens[at] + tokens[at + 1]]
    return tokens


def wordpiece(word, vocab, prefix="##", unknown="[UNK]"):
    tokens = []
    while word:
        mark = prefix if tokens else ""
        length = next((n for n in range(len(word), 0, -1) if mark + word[:n] in vocab), 0)
        if not length:
            return [unknown]
        tokens.append(mark + word[:length])
        word = word[length:]
    return tokens


def unigram(text, rows, banned=()):
    """The ids by PLaMo's rule, for rows of (piece, score, kind)."""
    ids = {piece: i for i, (piece, _, kind) in enumerate(rows) if kind != "BYTE" and i not in banned}
    byte_ids = {piece: i for i, (piece, _, kind) in enumerate(rows) if kind == "BYTE"}
    best = {len(text): (0, [])}
    for start in reversed(range(len(text))):
        options = [
            (round(rows[ids[text[start:stop]]][1] * 10_000), stop, [ids[text[start:stop]]])
            for stop in range(len(text), start, -1)
            if text[start:stop] in ids
        ]
        options.append((FALLBACK_SCORE, start + 1, [byte_ids[f"<0x{b:02X}>"] for b in text[start].encode()]))
        totals = ((score + best[stop][0], tokens + best[stop][1]) for score, stop, tokens in options)
        # The first of equal totals wins, so the longest piece does, and bytes lose.
        best[start] = max(totals, key=lambda option: option[0])
    return best[0][1]
