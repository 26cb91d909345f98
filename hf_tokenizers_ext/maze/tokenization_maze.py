"""A transformers tokenizer for mazes.

Saving copies this file and its imports into the folder, so they import nothing else of the package,
and each of them is named here: transformers 4 follows only this file's imports.
"""

import operator
import random
from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedTokenizer

from .maze_grid import Maze
from .maze_reader import read_maze
from .maze_scheme import MazeScheme
from .maze_vocabulary import PAD, TOKEN_IDS, TOKENS, UNKNOWN
from .maze_writer import write_maze

FORMAT_VERSION = 1


class MazeTokenizer(PreTrainedTokenizer):
    """Writes mazes as tokens under one scheme. As text, tokens are separated by white space."""

    _auto_class = "AutoTokenizer"
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012 - the base class wants a list

    def __init__(
        self, scheme: MazeScheme | str | None = None, maze_format_version: int = FORMAT_VERSION, **kwargs: Any
    ) -> None:
        """`scheme` is a member of `all_tokenizers()` or its name, and by default maze-dataset's default."""
        if maze_format_version > FORMAT_VERSION:
            raise ValueError(
                f"this maze tokenizer has format version {maze_format_version}, and the newest known "
                f"here is {FORMAT_VERSION}: upgrade hf_tokenizers_ext"
            )
        self._scheme = MazeScheme.from_name(scheme) if isinstance(scheme, str) else scheme or MazeScheme()
        if isinstance(kwargs.get("extra_special_tokens"), list):
            # transformers 5 saves a list under the key where 4 expects a mapping. Both read the older key.
            kwargs["additional_special_tokens"] = kwargs.pop("extra_special_tokens")
        defaults = {"pad_token": PAD, "unk_token": UNKNOWN, "clean_up_tokenization_spaces": False}
        super().__init__(**defaults | kwargs)
        # Saving overwrites each stored argument with the attribute of the same name, if there is one.
        self.init_kwargs.update(scheme=self.name, maze_format_version=FORMAT_VERSION)

    @classmethod
    def from_name(cls, name: str, **kwargs: Any) -> "MazeTokenizer":
        """The tokenizer that maze-dataset calls `name`."""
        return cls(MazeScheme.from_name(name), **kwargs)

    @property
    def name(self) -> str:
        return self._scheme.name

    def maze_to_tokens(self, maze: Any, seed: int | None = None) -> list[str]:
        """Write any object with `connection_list` and, optionally, `start_pos`, `end_pos` and `solution`.

        Shuffles come from `seed` alone, and without one differ from call to call.
        """
        generator = random.Random(None if seed is None else operator.index(seed))
        return write_maze(Maze.of(maze), self._scheme, generator)

    def tokens_to_maze(self, tokens: Sequence[str] | str, shape: tuple[int, int] | None = None) -> Maze:
        """The inverse of `maze_to_tokens`. Without `shape`, the grid is the smallest that fits."""
        return read_maze(tokens.split() if isinstance(tokens, str) else tokens, self._scheme, shape)

    @property
    def vocab_size(self) -> int:
        return len(TOKENS)

    def get_vocab(self) -> dict[str, int]:
        return TOKEN_IDS | self.added_tokens_encoder

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return " ".join(filter(None, tokens))

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        return ()  # the saved code generates it

    def _tokenize(self, text: str, **kwargs: Any) -> list[str]:
        return text.split()

    def _convert_token_to_id(self, token: str) -> int:
        return TOKEN_IDS.get(token, TOKEN_IDS[UNKNOWN])

    def _convert_id_to_token(self, index: int) -> str | None:
        if index < 0:
            raise ValueError(f"cannot decode the negative id {index}")
        # A model with padded embeddings can produce ids past the vocabulary.
        return TOKENS[index] if index < len(TOKENS) else None
