"""The encoder, the options and the checks of a job whose documents are chats."""

import hashlib
import json

from ...runtime.api.tokenizer import PipelineTokenizer
from ..chats.dates import on_day
from ..chats.documents import ChatBatch, ChatRecords
from ..chats.labels import encode_chats
from .encoding import DocumentEncoder, Encoded
from .long_documents import Piece
from .manifest import ChatOptions, Options


class ChatEncoder(DocumentEncoder):
    """Takes the documents of `ChatRecords`, and gives rows of ids with their labels."""

    EMPTY_DOCUMENT = b"0,0;;"

    def __init__(self, tokenizer: PipelineTokenizer, options: Options) -> None:
        # The special tokens in a rendered chat are the template's, apart from its quotes.
        super().__init__(tokenizer, options.model_copy(update={"split_special_tokens": False}))

    def _encode_and_count(self, piece: Piece) -> Encoded:
        documents = ChatBatch.of(piece.texts)
        rows = encode_chats(self._tokenizer._codec(), documents)
        return self._counted(piece._replace(texts=documents.texts), rows)


def chat_options(tokenizer: PipelineTokenizer, records: ChatRecords) -> ChatOptions:
    """The digest covers the tokens that have a role, such as BOS, because a template writes them."""
    moment = records.moment
    templates = [on_day(each, moment) if moment else each for each in records.templates]
    roles = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    digest = hashlib.sha256(json.dumps([templates, roles], sort_keys=True).encode())
    padding = next(id_ for id_ in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if id_ is not None)
    return ChatOptions(template_sha256=digest.hexdigest(), padding_id=padding, moment=moment)


def check_chat_request(format: str, flags: dict[str, bool | None]) -> None:
    """`flags` maps each flag that applies only to plain text to its value, or to `None` if not given."""
    if format != "parquet":
        raise ValueError(
            f"the corpus holds chats, and {format} shards cannot hold their mask; give --format parquet"
        )
    for flag in (flag for flag, value in flags.items() if value is not None):
        raise ValueError(f"{flag} does not apply to chats, whose tokens are the chat template's")
