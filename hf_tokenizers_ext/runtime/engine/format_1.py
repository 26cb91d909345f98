"""The tokenizer.json of one of our folders of format 1, in today's terms. Only its patterns differ."""

from ..steps.pre_tokenizers import upgraded_split
from ..steps.step import Json, flattened


def upgrade_format_1(document: Json) -> Json:
    """A document that means today what this one meant to the code that saved it."""
    entries = list(map(upgraded_split, flattened(document.get("pre_tokenizer"), "pretokenizers")))
    return document | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": entries}}
