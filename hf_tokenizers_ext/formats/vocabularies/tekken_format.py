"""Mistral's tekken.json: tiktoken ranks and their pattern. Special tokens come first, and shift the ids."""

import base64

from pydantic import BaseModel, Field, NonNegativeInt

from ...ranks.pipelines import pipeline_of_ranks
from ...runtime.api.preset_tokenizers import RegexBPETokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ..comparison import Counterpart
from ..files import read_json_object, validated
from .reading import Reading
from .tiktoken_format import open_tiktoken

# Files of version 7 and earlier do not list their special tokens.
_EARLY_SPECIAL_TOKENS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]"),
    *("[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
)
_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


class _Config(BaseModel):
    pattern: str
    default_vocab_size: NonNegativeInt
    default_num_special_tokens: int = Field(ge=0, le=100_000)


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    document = read_json_object(reading.file)
    try:
        config = validated(_Config, dict(document["config"]), reading.file)
        first, size = config.default_num_special_tokens, config.default_vocab_size
        rows, listed = document["vocab"][: max(size - first, 0)], document.get("special_tokens")
        ranks = {base64.b64decode(row["token_bytes"], validate=True): first + row["rank"] for row in rows}
        named = {row["rank"]: str(row["token_str"]) for row in listed or ()}
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a tekken.json: an entry is missing or of the wrong type ({error})") from None
    if len(ranks) != size - first or list(ranks.values()) != list(range(first, size)):
        raise ValueError(
            f"the vocab must start with {size - first:,} distinct tokens, in the order of their ranks"
        )
    named = dict(enumerate(_EARLY_SPECIAL_TOKENS)) if listed is None else named
    special = {id_: named.get(id_, f"<SPECIAL_{id_}>") for id_ in range(first)}
    roles = {role: token for role, token in _ROLES.items() if token in special.values()}
    pattern, pipeline = config.pattern, pipeline_of_ranks(ranks, config.pattern)
    other = Counterpart("tiktoken", lambda: open_tiktoken(ranks, pattern, {}), reads_special_tokens=False)
    return reading.construct_unframed(RegexBPETokenizer, pipeline, special, roles), other
