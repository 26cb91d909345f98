"""The files older than `tokenizer.json`: `vocab.json` with `merges.txt`, and `vocab.txt`.

They hold only the tables. The normalizer, the pre-tokenizer and the template live in the transformers class
that the folder names, so that class is asked to write them out as a `tokenizer.json`, which is then read
like any other. Qwen's pattern and MPNet's template thus need no cases here.
"""

import json
import re
from dataclasses import replace
from pathlib import Path

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.models.model import check_vocab
from ..comparison import Counterpart
from ..files import FileFault, read_json_object, read_text
from . import tokenizers_format
from .file_names import merges_name
from .reading import Reading
from .settings import default_roles, fast_class

_BERT_ROLES = {"unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_BRACKETED = re.compile(r"\[.*\]|<.*>")


def read(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    return (_read_wordpiece if reading.file.suffix.lower() == ".txt" else _read_bpe)(reading)


def _read_bpe(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    file = reading.file
    merges_file = file.with_name(merges_name(file.name))
    if not merges_file.is_file():
        raise FileNotFoundError(f"{file} needs {merges_file.name} beside it")
    vocab = read_json_object(file)
    check_vocab(vocab)  # A fault in the vocabulary must not be blamed on the merges.
    merges = _read_merges(merges_file, vocab)
    lines = "".join(f"{left} {right}\n" for left, right in merges)
    tables = {"vocab.json": json.dumps(vocab), "merges.txt": f"#version: 0.2\n{lines}"}
    tokenizer, original = _complete(reading, "GPT2Tokenizer", tables, vocab)
    added = tokenizer.get_added_vocab()
    orphans = [token for token in _orphans(vocab, merges) if token not in added and not _is_marker(token)]
    caveats = [
        f"{merges_file.name} seems cut short, as no merge makes {len(orphans):,} tokens such as {token!r}"
        for token in orphans[:1]
    ]
    return tokenizer, replace(original, caveats=caveats)


def _read_wordpiece(reading: Reading) -> tuple[PipelineTokenizer, Counterpart]:
    tokens = [line.rstrip() for line in read_text(reading.file).rstrip().split("\n")]
    vocab = {token: number for number, token in enumerate(tokens)}
    stated = reading.folder.saved | reading.settings
    if reading.folder.class_name is None:
        needed = [token for role, token in _BERT_ROLES.items() if role not in stated]
        if missing := [token for token in needed if token not in vocab]:
            raise ValueError(f"not a BERT vocabulary: no line holds {' or '.join(missing)}")
        if "do_lower_case" not in stated:
            reading.settings["do_lower_case"] = not any(map(_has_capital, tokens))
    return _complete(reading, "BertTokenizer", {"vocab.txt": "\n".join([*tokens, ""])}, vocab)


def _has_capital(token: str) -> bool:
    return token.isascii() and token != token.lower() and not _BRACKETED.fullmatch(token)


def _read_merges(file: Path, vocab: dict[str, int]) -> list[tuple[str, str]]:
    text = read_text(file)
    merges = []
    for number, line in enumerate(text.split("\n"), 1):
        pair = line.split()
        if not pair or (number == 1 and line.startswith("#version")):
            continue
        place = f"{file}, line {number}"
        if len(pair) != 2:
            raise FileFault(f"{place}: expected two tokens and a space between them, found {line!r:.80}")
        if unknown := [token for token in (*pair, "".join(pair)) if token not in vocab]:
            raise FileFault(f"{place}: the merge {line!r:.80} needs {unknown[0]!r:.80}, which has no id")
        merges.append((pair[0], pair[1]))

    if not (merges and text[-1].isspace()) and (orphans := _orphans(vocab, merges)):
        if not merges:
            raise FileFault(f"{file}: it holds no merges; copy the file again")
        if any(token.startswith("".join(merges[-1])) for token in orphans):
            raise FileFault(f"{place}: {line!r:.80} is cut short; copy the file again")
    return merges


def _orphans(vocab: dict[str, int], merges: list[tuple[str, str]]) -> list[str]:
    """The tokens that are one missing merge away. They betray a cut file whose other merges are valid."""
    made = {left + right for left, right in merges}
    reached = made | {token for token in vocab if len(token.removesuffix("</w>")) == 1}
    return [
        token
        for token in vocab
        if token not in reached
        and any(token[:cut] in reached and token[cut:] in reached for cut in range(1, min(len(token), 256)))
    ]


def _is_marker(token: str) -> bool:
    """Whether a token looks like `<pad>` or `[CLS]`, which trainers put in without a merge."""
    return bool(re.fullmatch(r"<[\w|/]+>|\[\w+\]", token))


def _complete(
    reading: Reading, default_class: str, tables: dict[str, str], vocab: dict[str, int]
) -> tuple[PipelineTokenizer, Counterpart]:
    """Have the folder's class turn the tables into a tokenizer.json, and read that file."""
    stock = fast_class(class_name := reading.folder.class_name or default_class)
    if stock is None or not tables.keys() <= set(stock.vocab_files_names.values()):
        raise ValueError(f"{class_name} is not supported: how it reads {' and '.join(tables)} is unknown")
    # The class would give its default special tokens new ids, which the vocabulary's model does not have.
    absent = [role for role, token in default_roles(stock).items() if token not in vocab]
    settings = {role: None for role in absent if role not in reading.folder.saved} | reading.settings
    with reading.folder.clean_copy(tables) as copy:
        original = stock.from_pretrained(str(copy), **settings)
        original.save_pretrained(completed := copy / "completed")
        try:
            tokenizer, _ = tokenizers_format.read(Reading(reading.name, completed))
        except ValueError as error:
            raise ValueError(str(error).replace(str(completed / "tokenizer.json"), class_name)) from error
    return tokenizer, tokenizers_format.counterpart(lambda: original.backend_tokenizer)
