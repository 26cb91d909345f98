"""PLaMo 2's folder: `tokenizer.jsonl` and its settings. The runtime parses the table."""

import re
from pathlib import Path

from ...runtime.api.preset_tokenizers import AhoCorasickTokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.files import CONFIG_FILE
from ...runtime.folder.transformers_versions import USUAL_ROLES
from ...runtime.models.plamo import PlamoUnigram
from ...runtime.models.plamo_jsonl import write_tokenizer_jsonl
from ...runtime.models.plamo_rule import PlamoRule
from ..comparison import Counterpart, Encode
from ..files import json_bytes
from ..kinds import require_model
from .reading import Reading
from .settings import EDGES

_KEPT_SETTINGS = (
    *USUAL_ROLES,
    *EDGES,
    "chat_template",
    "clean_up_tokenization_spaces",
    "model_max_length",
    "padding_side",
    "truncation_side",
)


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    file = str(reading.file)
    tokenizer = reading.folder.construct(AhoCorasickTokenizer, {}, vocab_file=file, **reading.settings)
    return tokenizer, Counterpart("the PLaMo rule", lambda: _plain_encoder(tokenizer))


def write(tokenizer: PipelineTokenizer, out: Path) -> tuple[dict[Path, bytes], Counterpart]:
    model = require_model(tokenizer, PlamoUnigram, "fit PLaMo's format")
    config = {
        "tokenizer_class": "Plamo2Tokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_plamo.Plamo2Tokenizer", None]},
        "added_tokens_decoder": {i: t.__getstate__() for i, t in tokenizer.added_tokens_decoder.items()},
        **{name: getattr(tokenizer, name) for name in _KEPT_SETTINGS},
    }
    table = write_tokenizer_jsonl(model).encode()
    files = {out / "tokenizer.jsonl": table, out / CONFIG_FILE: json_bytes(config)}
    return files, Counterpart("the PLaMo rule", lambda: _plain_encoder(tokenizer))


def _plain_encoder(tokenizer: PipelineTokenizer) -> Encode:
    """PLaMo's own encoder is remote code, which is never run, so its rule is followed in plain Python."""
    model = require_model(tokenizer, PlamoUnigram, "follow the PLaMo rule")
    segment = PlamoRule(model.pieces, model.scores, model.byte_rows).ids_of
    added = {token: id_ for token, id_ in tokenizer.get_added_vocab().items() if id_ >= len(model.pieces)}
    around_added = re.compile(f"({'|'.join(map(re.escape, sorted(added, key=len, reverse=True))) or '(?!)'})")

    def encode(text: str) -> list[int]:
        parts = around_added.split(text)
        return [id_ for part in parts for id_ in ([added[part]] if part in added else segment(part))]

    return lambda texts: [encode(text) for text in texts]
