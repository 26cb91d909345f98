"""From what a caller asks of a job to the options that it records. What cannot be met is refused here."""

import operator
import os
import warnings

import numpy as np

from ...runtime.api.tokenizer import PipelineTokenizer
from ..reading.batches import lost_line_end
from ..reading.rows import Extent
from .formats import FORMATS, TRAINER_FORMATS
from .manifest import Options, ShardFormat, Validation

MAX_PACK = 1 << 26
UNNAMED = "unnamed"


def check_request(tokenizer: PipelineTokenizer, format: str, pack: int | None, shard_bytes: int) -> None:
    if not hasattr(tokenizer, "with_model"):
        raise ValueError(
            f"{type(tokenizer).__name__} is not one of our classes; open it with hf_tokenizers_ext.load"
        )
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


def first_token(tokenizer: PipelineTokenizer, format: ShardFormat, bos: bool) -> int | None:
    """llm.c always has a delimiter before each document."""
    bos_id = _added_first(tokenizer) if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if bos and bos_id is None:
        raise ValueError(
            "the tokenizer has no BOS token to start documents with; set one, or leave out --bos"
        )
    if format != "llmc":
        return bos_id if bos else None
    delimiter = tokenizer.eos_token_id if bos_id is None else bos_id
    if delimiter is None:
        raise ValueError("llm.c needs a token before each document; give the tokenizer a BOS or an EOS token")
    return delimiter


def _added_first(tokenizer: PipelineTokenizer) -> int | None:
    """The one token that its template puts before a text, unless that is CLS.

    A bare tokenizer.json adds its BOS so, but has no settings to give it the role.
    """
    framed = tokenizer.build_inputs_with_special_tokens([-1])
    return framed[0] if framed[1:2] == [-1] and framed[0] != tokenizer.cls_token_id else None


def last_token(tokenizer: PipelineTokenizer, eos: bool) -> int | None:
    if eos and tokenizer.eos_token_id is None:
        raise ValueError("the tokenizer has no EOS token to end documents with; set one, or leave out --eos")
    return tokenizer.eos_token_id if eos else None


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


def name_for_trainers(tokenizer: PipelineTokenizer) -> str:
    """The Hub id, or a path that holds in any working directory."""
    name = tokenizer.name_or_path
    return os.path.abspath(name) if os.path.exists(name) else name or UNNAMED


def name_in_metadata(tokenizer: PipelineTokenizer) -> str:
    name = name_for_trainers(tokenizer)
    if "|" in name or not name.isprintable():
        raise ValueError(f"datatrove's metadata cannot hold the name {name!r}; move the tokenizer")
    return name


def warn_of_surprises(tokenizer: PipelineTokenizer, options: Options, files: list[Extent]) -> None:
    """Of requests that can be met, but whose shards may not be what the caller expects."""

    def warn(message: str) -> None:
        warnings.warn(message, stacklevel=4)

    if options.bos_token_id is None and (tokenizer.add_bos_token or _added_first(tokenizer) is not None):
        warn(
            "the tokenizer adds a BOS token at inference, but these shards have none; "
            "--bos starts each document with it"
        )
    if options.format in TRAINER_FORMATS and options.bos_token_id is options.eos_token_id is None:
        warn("no token separates the documents, which the trainer will join; --eos ends each with one")
    if options.format == "llmc" and options.bos_token_id == options.eos_token_id:
        warn("llmc shards have this token before each document, so --eos puts two in a row; leave it out")
    if options.tokenizer_name == UNNAMED:
        warn(
            "nanotron loads the tokenizer that the shards name, and this one has no name; save it and load it"
        )
    line_ends = set(map(lost_line_end, files))
    if options.keep_line_ends and not any(line_ends):
        warn("--keep-line-ends changes nothing here: only text files read by line or paragraph lose any")
    if not options.keep_line_ends and b"\n" in line_ends:
        warn(
            "plain text is read by line, so the shards hold no newlines; "
            "to keep them, use --unit file, --unit paragraph or --keep-line-ends"
        )
