"""Small slow tokenizers around tiktoken, with the habits of published ones. A folder can hold this file."""

import json
import re
import unicodedata
from pathlib import Path

import tiktoken
from transformers import PreTrainedTokenizer

_NOT_HAN = r"\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]"
_START, _ENDING = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = rf"[\p{{Lu}}\p{{Lt}}{_NOT_HAN}]", rf"[\p{{Ll}}{_NOT_HAN}]"
_REST = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
HAN_APART = rf"[\p{{Han}}]+|{_START}{_UPPER}*{_LOWER}+{_ENDING}?|{_START}{_UPPER}+{_LOWER}*{_ENDING}?|{_REST}"
LETTERS_TOGETHER = rf"{_ENDING}|{_START}\p{{L}}+|{_REST}"


class Wrapping(PreTrainedTokenizer):
    """A token is spelled as its bytes in Latin-1."""

    vocab_files_names = {"vocab_file": "ranks.json"}  # noqa: RUF012
    pattern, special = LETTERS_TOGETHER, ("<|end|>", "<|user|>", "[BOS]")

    def __init__(self, vocab_file, **settings):
        self.ordinary = json.loads(Path(vocab_file).read_text())
        self.spellings = [*self.ordinary, *self.special]
        self.ids = {token: id_ for id_, token in enumerate(self.spellings)}
        self.model = self.new_encoding()
        super().__init__(**{"eos_token": "<|end|>", "pad_token": "<|end|>"} | settings)

    def new_encoding(self):
        ranks = {token.encode("latin-1"): self.ids[token] for token in self.ordinary}
        special = {token: self.ids[token] for token in self.special}
        return tiktoken.Encoding("small", pat_str=self.pattern, mergeable_ranks=ranks, special_tokens=special)

    @property
    def vocab_size(self):
        return len(self.spellings)

    def get_vocab(self):
        return dict(self.ids)

    def _convert_token_to_id(self, token):
        return self.ids[token]

    def _convert_id_to_token(self, index):
        return self.spellings[index]

    def convert_tokens_to_string(self, tokens):
        return "".join(tokens).encode("latin-1").decode(errors="replace")

    def save_vocabulary(self, save_directory, filename_prefix=None):
        (file := Path(save_directory, "ranks.json")).write_text(json.dumps(self.ordinary))
        return (str(file),)


class KimiTokenizer(Wrapping):
    """It cuts long texts and long runs, which changes their ids, and its `encode` skips transformers' own."""

    pattern = HAN_APART

    def encode(self, text, allow_special_tokens=True, **options):
        if options:
            return super().encode(text, **options)
        blocks = [text[start : start + 41] for start in range(0, len(text), 41)]
        parts = [part for block in blocks for part in re.split(r"(?<=\s{5})(?=\s)|(?<=\S{17})", block)]
        special = {"allowed_special": "all"} if allow_special_tokens else {"disallowed_special": ()}
        return [id_ for part in parts for id_ in self.model.encode(part, **special)]

    def _tokenize(self, text, **options):
        return [self.spellings[id_] for id_ in self.encode(text)]


class QwenTokenizer(Wrapping):
    """It normalizes, takes tiktoken's keywords, and leaves its `Encoding` out of a pickle."""

    def tokenize(self, text, allowed_special="all", disallowed_special=(), **options):
        special = {"allowed_special": allowed_special, "disallowed_special": disallowed_special}
        return [
            self.spellings[id_] for id_ in self.model.encode(unicodedata.normalize("NFC", text), **special)
        ]

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "model"}

    def __setstate__(self, state):
        vars(self).update(state)
        self.model = self.new_encoding()


class GlmTokenizer(Wrapping):
    """Only transformers knows its special tokens, one of which goes before every text."""

    def new_encoding(self):
        self.special = ()
        return super().new_encoding()

    def _tokenize(self, text, **options):
        return [self.spellings[id_] for id_ in self.model.encode(text)]

    def build_inputs_with_special_tokens(self, token_ids_0, token_ids_1=None):
        return [self.ids["[BOS]"], *token_ids_0, *(token_ids_1 or [])]
