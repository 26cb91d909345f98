"""tiktoken's rank files: one token a line, in base64, then its id.

tiktoken keeps the pattern and the special tokens in code. We write them beside the ranks, in
`NAME.tiktoken.json`, and know those of OpenAI's published vocabularies.
"""

import base64
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt
from transformers import AddedToken

from ...ranks.merges import merges_of
from ...ranks.patterns import from_tiktoken, to_tiktoken
from ...ranks.pipelines import pipeline_of_ranks
from ...runtime.api.preset_tokenizers import RegexBPETokenizer
from ...runtime.api.presets import WHOLE_TEXT
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.engine.pipeline import Pipeline
from ...runtime.models.bpe import Bpe
from ...runtime.steps.patterns.backtracking import compile_pattern
from ...runtime.steps.patterns.named import PATTERNS, pattern_name, pattern_source
from ...runtime.steps.pre_tokenizers import ByteLevel, Digits, Split
from ...runtime.text.byte_alphabet import spell
from ..comparison import Counterpart, Encode
from ..files import FileFault, json_bytes, read_json_object, read_text, validated
from .file_names import rules_name
from .reading import Reading

_VERSION = 1
_END_OF_TEXT = "<|endoftext|>"


class _Rules(BaseModel):
    """What tiktoken needs beside the ranks, under the names of its own arguments."""

    version: int = _VERSION
    pat_str: str | None = None
    special_tokens: dict[str, NonNegativeInt] = {}


# A file is known by the start of its SHA-256, because a name such as "tokenizer.model" says nothing.
_PUBLISHED = {
    "306cd27f03c1a714": _Rules(pat_str="gpt2", special_tokens={_END_OF_TEXT: 50256}),  # This is r50k_base.
    "94b5ca7dff4d0076": _Rules(pat_str="gpt2", special_tokens={_END_OF_TEXT: 50256}),  # This is p50k_base.
    "223921b76ee99bde": _Rules(
        pat_str="cl100k",
        special_tokens={
            _END_OF_TEXT: 100257,
            "<|fim_prefix|>": 100258,
            "<|fim_middle|>": 100259,
            "<|fim_suffix|>": 100260,
            "<|endofprompt|>": 100276,
        },
    ),
    "446a9538cb6c348e": _Rules(
        pat_str="o200k", special_tokens={_END_OF_TEXT: 199999, "<|endofprompt|>": 200018}
    ),
}


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    ranks = _parse_ranks(read_text(reading.file))
    known = _known_rules(reading.file, ranks)
    pattern = known.pat_str if reading.pattern is None else reading.pattern
    if pattern is None:
        raise ValueError(
            "tiktoken ranks do not say how text is split; give --pattern to hftok import, evaluate or "
            f"inspect (pattern= in Python): {', '.join(PATTERNS)} or a regular expression"
        )
    pipeline, settings, defaults = pipeline_of_ranks(ranks, pattern), reading.settings, {}
    if reading.special_tokens is not None or "added_tokens_decoder" not in reading.folder.saved:
        special = known.special_tokens if reading.special_tokens is None else reading.special_tokens
        settings = settings | {"added_tokens_decoder": _added_tokens(special, ranks)}
        defaults = {"eos_token": _END_OF_TEXT} if _END_OF_TEXT in special else {}
    tokenizer = reading.folder.construct(RegexBPETokenizer, defaults, model=pipeline, **settings)
    source, added = pattern_source(pattern), tokenizer.get_added_vocab()
    return tokenizer, Counterpart("tiktoken", lambda: open_tiktoken(ranks, source, added))


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    pipeline = tokenizer.pipeline
    if not isinstance(model := pipeline.model, Bpe) or (split := _only_pattern(pipeline)) is None:
        parts = ", ".join(type(part).__name__ for part in (*pipeline.pre_tokenizers, model))
        raise ValueError(f"tiktoken's format holds only byte-level BPE behind one pattern, not {parts}")
    made = {model.vocab[left + right] for left, right in model.merges}
    added = tokenizer.added_tokens_decoder
    ranks = {
        token: rank
        for rank, token in enumerate(model.token_bytes())
        if token and (rank not in added or rank in made or len(token) == 1)
    }
    pattern, special = to_tiktoken(split), tokenizer.get_added_vocab()
    content, rules = _format_ranks(ranks), _Rules(pat_str=pattern, special_tokens=special)
    files = {out: content, out.with_name(rules_name(out.name)): json_bytes(rules.model_dump())}
    written, caveats = _parse_ranks(content.decode()), _caveats(pipeline, model, ranks, list(added.values()))
    return files, Counterpart("tiktoken", lambda: open_tiktoken(written, pattern, special), caveats)


def _only_pattern(pipeline: Pipeline) -> str | None:
    """The pattern that splits the text, apart from any splitting of digits."""
    match [step for step in pipeline.pre_tokenizers if not isinstance(step, Digits)]:
        case [ByteLevel(use_regex=splits)]:
            return "gpt2" if splits else WHOLE_TEXT
        case [Split(pattern, only_splits=True), ByteLevel(use_regex=False)]:
            return pattern
    return None


def _parse_ranks(text: str) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    taken = set()
    for number, line in enumerate(text.split("\n"), 1):
        if not (fields := line.split()):
            continue
        try:
            spelling, digits = fields
            # Whisper's file spells its empty token as padding alone.
            token = base64.b64decode(spelling if spelling.strip("=") else "", validate=True)
            rank = int(digits)
        except ValueError:
            raise ValueError(
                f"line {number}: expected a base64 token and its id, found {line!r:.80}"
            ) from None
        if token in ranks or rank in taken:
            repeated = f"id {rank}" if rank in taken else f"token {token!r:.80}"
            raise ValueError(f"line {number}: {repeated} is already on an earlier line")
        ranks[token] = rank
        taken.add(rank)
    return ranks


def _format_ranks(ranks: Mapping[bytes, int]) -> bytes:
    return b"".join([b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items()])


def _known_rules(file: Path, ranks: Mapping[bytes, int]) -> _Rules:
    if not (path := file.with_name(rules_name(file.name))).is_file():
        return _PUBLISHED.get(hashlib.sha256(_format_ranks(ranks)).hexdigest()[:16], _Rules())
    content = read_json_object(path)
    if isinstance(version := content.get("version"), int) and version > _VERSION:
        raise FileFault(f"{path}: version {version} is newer than {_VERSION}; upgrade hf-tokenizers-ext")
    return validated(_Rules, content, path)


def _added_tokens(special_tokens: Mapping[str, int], ranks: Mapping[bytes, int]) -> dict[int, AddedToken]:
    owners = {rank: token for token, rank in ranks.items()}
    for content, token_id in special_tokens.items():
        if not content:
            raise ValueError(f"special token {token_id} is empty")
        if (owner := owners.setdefault(token_id, content.encode())) != content.encode():
            raise ValueError(f"special token {content!r} cannot have id {token_id}, which {owner!r} has")
    return {i: AddedToken(content, special=True, normalized=False) for content, i in special_tokens.items()}


def _caveats(
    pipeline: Pipeline, model: Bpe, ranks: Mapping[bytes, int], added: list[AddedToken]
) -> list[str]:
    """The parts of this tokenizer that tiktoken cannot follow."""
    implied = [(spell(left), spell(right)) for left, right in merges_of(ranks)]
    # Further merges for the same token never apply, so only the order of the implied ones counts.
    listed = map(tuple, model.merges)  # On an iterator, each `in` goes on from the last match.
    same_merges = all(merge in listed for merge in implied)
    contents = sorted(token.content for token in added)
    steps = pipeline.pre_tokenizers
    found = {
        "tiktoken merges in the order of the ids, and this vocabulary does not": not same_merges,
        "tiktoken also produces tokens that no merge makes": (
            len(implied) + 256 < len(ranks) and not model.ignore_merges
        ),
        **{f"tiktoken has no {type(step).__name__} normalizer": True for step in pipeline.normalizers},
        "tiktoken adds no prefix space": any(
            isinstance(step, ByteLevel) and step.add_prefix_space for step in steps
        ),
        "tiktoken does not split digits off first": any(isinstance(step, Digits) for step in steps),
        "tiktoken's special tokens have no lstrip, rstrip or single_word": any(
            token.lstrip or token.rstrip or token.single_word for token in added
        ),
        "tiktoken does not prefer the longer of two added tokens": any(
            longer.startswith(shorter) for shorter, longer in itertools.pairwise(contents)
        ),
    }
    return [caveat for caveat, applies in found.items() if applies]


def open_tiktoken(ranks: dict[bytes, int], pattern: str, special_tokens: dict[str, int]) -> Encode:
    try:
        import tiktoken
    except ImportError:
        raise ValueError("checking this conversion needs tiktoken: pip install tiktoken") from None
    try:
        encoding = tiktoken.Encoding(
            "checked", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special_tokens
        )
    except ValueError as error:
        raise ValueError(f"tiktoken cannot use the pattern: {error}") from None
    ours = from_tiktoken(pattern, ())
    custom = None if pattern_name(ours) else compile_pattern(ours)

    def encode(text: str) -> list[int]:
        # An empty piece makes tiktoken panic, and whether a pattern yields one can depend on the text.
        if custom and any(not match[0] for match in custom.finditer(text)):
            raise ValueError(f"tiktoken cannot use a pattern that matches empty text, as in {text!r:.80}")
        try:
            return encoding.encode(text, allowed_special="all")
        except ValueError as error:
            raise ValueError(f"tiktoken cannot encode {text!r:.80} to check it: {error}") from None

    return lambda texts: [encode(text) for text in texts]
