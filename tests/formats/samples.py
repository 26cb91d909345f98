"""Tiny vocabularies in every format, each written by the library that owns the format."""

import base64
import io
import itertools
import json
from pydoc_data.topics import topics

import pytest
import sentencepiece
import tiktoken
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS

PROSE = [line for line in topics["types"].splitlines() if line.strip()][:300]
TEXTS = ["The object's value is 12345.", "  two    four        eight ", "漢字\t🙂\r\n", "Crème BRÛLÉE", ""]
BYTE_RANKS = {bytes([byte]): byte for byte in range(256)}


def write_ranks(path, ranks):
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), i) for token, i in ranks.items()))
    return path


def ranks_with(*tokens):
    return BYTE_RANKS | {token: 256 + i for i, token in enumerate(tokens)}


def tiktoken_encoding(ranks, pattern="gpt2", special_tokens=None):
    source = PATTERNS.get(pattern, pattern)
    return tiktoken.Encoding(
        "oracle", pat_str=source, mergeable_ranks=ranks, special_tokens=special_tokens or {}
    )


def write_json(path, content):
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def write_backend(folder, backend, **config):
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def ids_of(tokenizer, texts, **options):
    ids, offsets = tokenizer.encode_flat(texts, **options)
    return [ids[start:end].tolist() for start, end in itertools.pairwise(offsets)]


with_sentencepieces_ties = pytest.mark.skipif(
    sentencepiece.__version__ in ("0.2.1", "0.2.2"), reason="we follow the ties of sentencepiece 0.2.3"
)


def train_sentencepiece(**options):
    model = io.BytesIO()
    defaults = {"vocab_size": 420, "byte_fallback": True, "num_threads": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE), model_writer=model, **defaults | options
    )
    return model.getvalue()


def write_all(root):
    """One folder a format."""
    for name in ("bpe", "wordpiece", "merges", "lines", "ranks", "plamo", "sentencepiece"):
        (root / name).mkdir()

    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(PROSE, vocab_size=330, special_tokens=["<|endoftext|>"], show_progress=False)
    bpe.save(str(root / "bpe/tokenizer.json"))
    bpe.save_model(str(root / "merges"))
    config = {
        "eos_token": "<|endoftext|>",
        "model_max_length": 64,
        "chat_template": "{{ messages[0].content }}!",
    }
    write_json(root / "bpe/tokenizer_config.json", config)
    write_json(root / "merges/tokenizer_config.json", config | {"add_prefix_space": False})

    letters = "abcdefghijklmnopqrstuvwxyz12345"
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *letters,
        *(f"##{c}" for c in letters),
        "the",
        "##ue",
        ".",
    ]
    (root / "lines/vocab.txt").write_text("".join(f"{word}\n" for word in words), encoding="utf-8")
    BertWordPieceTokenizer(str(root / "lines/vocab.txt")).save(str(root / "wordpiece/tokenizer.json"))

    load(root / "bpe").save_pretrained(root / "saved")

    write_ranks(root / "ranks/tiny.tiktoken", ranks_with(b"  ", b"he", b"The", b"    ", b"\xe6\xbc", b"ue"))
    write_json(
        root / "ranks/tiny.tiktoken.json", {"version": 1, "pat_str": "cl100k", "special_tokens": {"<e>": 270}}
    )

    rows = [[f"<|plamo:{role}|>", 0.0, "CONTROL"] for role in ("unk", "bos", "eos", "pad")]
    rows[0][2] = "UNKNOWN"
    rows += [[f"<0x{byte:02X}>", 0.0, "BYTE"] for byte in range(256)]
    rows += [[piece, -2.0] for piece in ("a", "aa", " ", "The", " object", "漢字", "e", *"<0x41>")]
    (root / "plamo/tokenizer.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    remote = {"AutoTokenizer": ["tokenization_plamo.Plamo2Tokenizer", None]}
    config = {"tokenizer_class": "Plamo2Tokenizer", "auto_map": remote, "add_bos_token": True}
    write_json(root / "plamo/tokenizer_config.json", config)

    model = train_sentencepiece(normalization_rule_name="identity", user_defined_symbols=["<sep>"])
    (root / "sentencepiece/tokenizer.model").write_bytes(model)
