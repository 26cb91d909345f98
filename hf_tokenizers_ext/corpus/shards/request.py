"""From what a caller asks of a job to the options that it records. What cannot be met is refused here."""

import operator

import numpy as np

from ...runtime.api.tokenizer import PipelineTokenizer
from .formats import FORMATS, TRAINER_FORMATS
from .manifest import ShardFormat, Validation

MAX_PACK = 1 << 26
Ids = tuple[int, ...]


def check_request(tokenizer: PipelineTokenizer, format: str, pack: int | None, shard_bytes: int) -> None:
    if tokenizer.model.is_random:
        raise ValueError("the tokenizer samples its segmentation, so shards would not repeat; turn that off")
    if format not in FORMATS:
        raise ValueError(f"the format is one of {', '.join(FORMATS)}, not {format!r}")
    if pack is not None and not 0 < pack <= MAX_PACK:
        raise ValueError(f"a packed row has 1 to {MAX_PACK:,} tokens, not {pack}")
    if pack and format in TRAINER_FORMATS:
        raise ValueError(f"a trainer cuts {format} shards to its own sequence length; leave out --pack")
    if shard_bytes < 1:
        raise ValueError(f"the shard size must be positive, not {shard_bytes}")


def id_type(format: ShardFormat, highest_id: int) -> str:
    return next(dtype for dtype in FORMATS[format].ID_TYPES if highest_id <= np.iinfo(dtype).max)


def frame(
    tokenizer: PipelineTokenizer, format: ShardFormat, bos: bool | None, eos: bool | None
) -> tuple[Ids, Ids]:
    """The ids before and after each document. By default they are the template's, and then EOS."""
    framed = tuple(tokenizer.build_inputs_with_special_tokens([-1]))
    before, after = framed[: framed.index(-1)], framed[framed.index(-1) + 1 :]
    first, last = (() if id_ is None else (id_,) for id_ in (tokenizer.bos_token_id, tokenizer.eos_token_id))
    if format == "llmc":  # llm.c has its delimiter before each document, whatever the template says.
        before = before or first or last or after
    before = _edge("bos", bos, first, default=before)
    after = _edge("eos", eos, last, default=after if set(last) <= set(after) else after + last)
    if not (before or after) and eos is None:
        raise ValueError(
            "the tokenizer has no EOS token to separate the documents; set one, or give --no-eos to join them"
        )
    return before, after[:-1] if format == "llmc" and before[:1] == after[-1:] else after


def _edge(role: str, wanted: bool | None, token: Ids, default: Ids) -> Ids:
    """The ids at one end of a document. A bare tokenizer.json names no BOS or EOS, so `default` stands in."""
    if wanted is None:
        return default
    if wanted and not (token or default):
        raise ValueError(f"the tokenizer has no {role.upper()} token; set one, or give --no-{role}")
    return (token or default) if wanted else ()


def checked_seed(seed: int, flag: str) -> int:
    if isinstance(seed, bool) or not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"{flag} takes a seed, a whole number from 0 to 2**64 - 1, not {seed}")
    return operator.index(seed)


def validation_of(share: float | None, seed: int) -> Validation | None:
    if share is None:
        if seed:
            raise ValueError("--validation-seed chooses the documents of --validation, which is not given")
        return None
    if not 0 < share < 1:
        raise ValueError(f"--validation is a share between 0 and 1, such as 0.01, not {share}")
    return Validation(share=share, seed=checked_seed(seed, "--validation-seed"), held_out=False)
