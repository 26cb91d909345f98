"""One row built from plain lists. `Rows` gives the same, but numpy costs more than one sample is worth."""

import numpy as np

from .encoded_rows import Layout
from .truncation_windows import choose_windows


def single_row(texts: list[list[int]], layout: Layout) -> dict[str, list[int]]:
    """The columns for the ids of one text or one pair, under the names that `Rows` gives them."""
    template, add_special_tokens, truncation, padding = layout
    slots = template.slots(len(texts) == 2, add_special_tokens)
    special_count = len(slots) - len(texts)
    if truncation and sum(map(len, texts)) + special_count > truncation.max_length:
        _, starts, lengths = choose_windows(np.array([[*map(len, texts)]]), special_count, truncation)
        windows = zip(texts, starts[0], lengths[0], strict=True)
        texts = [text[start : start + length] for text, start, length in windows]

    runs = [(slot, [slot.id] if slot.sequence is None else texts[slot.sequence], 1) for slot in slots]
    if padding:
        length = sum(map(len, texts)) + special_count
        filler = (padding.slot, [padding.slot.id] * (padding.width(length) - length), 0)
        runs.insert(0 if padding.side == "left" else len(runs), filler)

    ids, type_ids, attention_mask, special_tokens_mask = [], [], [], []
    for slot, run, is_attended in runs:
        ids += run
        type_ids += [slot.type_id] * len(run)
        attention_mask += [is_attended] * len(run)
        special_tokens_mask += [int(slot.sequence is None)] * len(run)
    return {
        "ids": ids,
        "type_ids": type_ids,
        "attention_mask": attention_mask,
        "special_tokens_mask": special_tokens_mask,
    }
