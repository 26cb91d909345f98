"""What a pipeline's tokens stand for in a text: "Ġthe", "▁the" and "the</w>" are spellings."""

from ..runtime.engine.pipeline import Pipeline
from ..runtime.models.model import BYTE_TOKENS
from ..runtime.steps.normalizers import Replace
from ..runtime.steps.pre_tokenizers import Metaspace
from ..runtime.text.byte_alphabet import unspell


def space_mark(pipeline: Pipeline) -> str:
    """What the model is given in place of a space."""
    for step in (*pipeline.normalizers, *pipeline.pre_tokenizers):
        match step:
            case Metaspace(mark) | Replace({"String": " "}, mark) if mark:
                return mark
    return " "


class Contents:
    """The bytes of text that each token of a pipeline stands for."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._model, self._mark = pipeline.model, space_mark(pipeline)
        self._is_byte_level = pipeline.is_byte_level

    def bare(self, token: str) -> str:
        """The token without the marks of its place in a word, such as "##" or "</w>"."""
        return self._model.content_of(token.encode()).decode()

    def of(self, token: str) -> bytes:
        bare = self.bare(token)
        return unspell(bare) if self._is_byte_level else bare.replace(self._mark, " ").encode()

    def by_id(self) -> dict[int, bytes]:
        tokens = self._model.tokens
        contents = {id_: self.of(tokens[id_]) for id_ in sorted(tokens)}
        return contents | {row: bytes([BYTE_TOKENS[tokens[row]]]) for row in self._model.byte_rows}
