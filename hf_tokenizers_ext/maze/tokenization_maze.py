"""A transformers tokenizer for mazes. Saving copies this file and all that it imports."""

import operator
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..runtime.folder.files import SECTION, read_attachments, read_section
from ..runtime.folder.saving import SelfSavingTokenizer
from ..runtime.folder.transformers_versions import native_special_tokens
from .maze_grid import Maze
from .maze_reader import read_maze
from .maze_scheme import MazeScheme
from .maze_vocabulary import PAD, TOKEN_IDS, TOKENS, UNKNOWN
from .maze_writer import write_maze

SCHEME_FILE = "maze_scheme.txt"


class MazeTokenizer(SelfSavingTokenizer):
    """A `PreTrainedTokenizer` that writes mazes under the scheme `model`, by default `MazeScheme()`.

    As text, white space separates tokens. An unknown word becomes `<UNK>`, and padding is `<PADDING>`. The
    class is plain Python, so it has no offsets and no `encode_flat`.
    """

    vocab_files_names = {"scheme_file": SCHEME_FILE}  # noqa: RUF012
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012
    _needs_code = "the stock backend knows no mazes"

    def __init__(
        self, model: MazeScheme | None = None, scheme_file: str | None = None, **settings: Any
    ) -> None:
        section = read_section(settings.pop(SECTION, None))
        self.attachments = {}
        if scheme_file is not None:
            model = MazeScheme.from_name(Path(scheme_file).read_text(encoding="utf-8-sig"))
            self.attachments = read_attachments(section, Path(scheme_file).parent)
        elif model is None and settings.get("name_or_path"):
            raise ValueError(f"{settings['name_or_path']} is no maze tokenizer: it has no {SCHEME_FILE}")
        if isinstance(model, str):
            raise TypeError("MazeTokenizer takes a MazeScheme; for a name, use MazeTokenizer.from_name")
        self.model = model or MazeScheme()
        defaults = {"pad_token": PAD, "unk_token": UNKNOWN, "clean_up_tokenization_spaces": False}
        super().__init__(**native_special_tokens(defaults | settings))

    @classmethod
    def from_name(cls, name: str, **settings: Any) -> "MazeTokenizer":
        """The tokenizer that maze-dataset calls `name`."""
        return cls(MazeScheme.from_name(name), **settings)

    @property
    def name(self) -> str:
        """The name that maze-dataset gives this tokenizer's scheme."""
        return self.model.name

    def maze_to_tokens(self, maze: Any, seed: int | None = None) -> list[str]:
        """Write a `Maze`, a maze of maze-dataset, or any other object or mapping with the fields of a `Maze`.

        Shuffles come from `seed` alone, and without one differ from call to call. The orders are as likely as
        in maze-dataset, but a seed does not give the same order as it does there.

        A `ValueError` refuses a maze that is too large for the vocabulary: over 50 cells a side with
        `OneToken`, over 128 with `RowColumn`, or over 255 moves in one step with `"distance"`.
        """
        generator = random.Random(None if seed is None else operator.index(seed))
        return write_maze(Maze.of(maze), self.model, generator)

    def tokens_to_maze(self, tokens: Sequence[str] | str, shape: tuple[int, int] | None = None) -> Maze:
        """Read a maze from a list of tokens or a string, ignoring padding. Other text is a `ValueError`.

        A solution can be read only if the scheme's steps are `"single"` and include `"coordinate"`. Without
        `shape=(rows, columns)`, the grid is the smallest that holds every cell named. Pass it if the last row
        or column may be walled off, and always with `edges="walls"`.
        """
        return read_maze(tokens.split() if isinstance(tokens, str) else tokens, self.model, shape)

    @property
    def vocab_size(self) -> int:
        return len(TOKENS)

    def get_vocab(self) -> dict[str, int]:
        return TOKEN_IDS | self.added_tokens_encoder

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return " ".join(filter(None, tokens))

    def _tokenize(self, text: str, **kwargs: Any) -> list[str]:
        return text.split()

    def _convert_token_to_id(self, token: str) -> int:
        return TOKEN_IDS.get(token, TOKEN_IDS[UNKNOWN])

    def _convert_id_to_token(self, index: int) -> str | None:
        if index < 0:
            raise ValueError(f"cannot decode the negative id {index}")
        # A model with padded embeddings can produce ids past the vocabulary.
        return TOKENS[index] if index < len(TOKENS) else None

    def _table_text(self) -> str:
        return f"{self.name}\n"  # The saved code generates the vocabulary.

    def _saved_settings(self) -> dict[str, Any]:
        return {"tokenizer_class": type(self).__name__}
