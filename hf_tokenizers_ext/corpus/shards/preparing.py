"""What encoding and counting both settle first: the files, the kind of document, and the tokens around it."""

import os
from dataclasses import dataclass, replace
from datetime import datetime

from ...formats.opening.door import AnyTokenizer, open_tokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ..chats.dates import reads_clock
from ..chats.documents import ChatRecords
from ..chats.finding import chat_templates, python_has_chats, sources_have_chats
from ..reading import Corpus, as_sources
from ..reading.rows import PART_BYTES, Extent
from ..reading.source import Source
from . import request
from .chat_encoding import ChatEncoder, chat_options, check_chat_request
from .documents import is_whole_file, list_documents
from .encoding import DocumentEncoder
from .folder import ShardFolder
from .manifest import Options, ShardFormat, TokenizerIdentity
from .tokenizer_identity import identify


@dataclass(frozen=True)
class Prepared:
    """`options` have no shuffle or validation yet. `listed` is empty for text given in Python."""

    tokenizer: PipelineTokenizer
    identity: TokenizerIdentity
    listed: list[tuple[Source, list[Extent]]]
    chats: ChatRecords | None
    options: Options
    encoder: DocumentEncoder

    @property
    def sources(self) -> list[Source]:
        return [source for source, _ in self.listed]

    @property
    def files(self) -> list[Extent]:
        return [
            replace(file, source_number=source_number, file_number=file_number)
            for source_number, (_, files) in enumerate(self.listed)
            for file_number, file in enumerate(files)
        ]

    def with_weights(self, weights: list[float]) -> "Prepared":
        def weighed(source: Source, weight: float) -> Source:
            return source.model_copy(update={"weight": weight})

        listed = [
            (weighed(source, weight), [replace(file, source=weighed(file.source, weight)) for file in files])
            for (source, files), weight in zip(self.listed, weights, strict=True)
        ]
        return replace(self, listed=listed)


def prepare(
    tokenizer: AnyTokenizer,
    corpus: Corpus,
    *,
    format: ShardFormat | None,
    bos: bool | None,
    eos: bool | None,
    keep_line_ends: bool | None,
    split_special_tokens: bool,
    chat_template: str | os.PathLike[str] | None,
    pack: int | None = None,
    shard_bytes: int = PART_BYTES,
    out: ShardFolder | None = None,
) -> Prepared:
    """`format` is `None` if nothing will be written. The files in the folder `out` are no source."""
    tokenizer = open_tokenizer(tokenizer, "pipeline")
    request.check_request(tokenizer, "npy" if format is None else format, pack, shard_bytes)
    identity, sources = identify(tokenizer), as_sources(corpus) or []
    listed = [list_documents(source, out.name if out else None) for source in sources]
    is_given, chats = chat_template is not None, None
    if sources_have_chats(listed, is_given) if sources else is_given or python_has_chats(corpus):
        flags = {"--bos or --no-bos": bos, "--eos or --no-eos": eos, "--keep-line-ends": keep_line_ends}
        flags["--no-split-special-tokens"] = None if split_special_tokens else True
        check_chat_request(format := format or "parquet", flags)
        templates, moment = chat_templates(tokenizer, chat_template), None
        if any(map(reads_clock, templates)):
            # A chat's text decides whether it is held out, so a job whose clock ran on would leak chats.
            moment = (out.moment_of_chats() if out else None) or datetime.now()
        chats = ChatRecords(tokenizer, templates, moment)
    format = format or "npy"
    before, after = ((), ()) if chats else request.frame(tokenizer, format, bos, eos)
    has_whole_files = any(is_whole_file(file) for _, files in listed for file in files)
    options = Options(
        format=format,
        dtype=request.id_type(format, identity.highest_id),  # type: ignore[arg-type]
        before=before,
        after=after,
        split_special_tokens=split_special_tokens,
        keep_line_ends=keep_line_ends if has_whole_files else bool(keep_line_ends),
        shuffle=None,
        validation=None,
        pack=pack,
        shard_bytes=shard_bytes,
        skip_bad_rows=any(source.skip_bad_rows for source in sources),
        trainer_tokenizer=None,
        chats=chat_options(tokenizer, chats) if chats else None,
    )
    encoder = (ChatEncoder if chats else DocumentEncoder)(tokenizer, options)
    return Prepared(tokenizer, identity, listed, chats, options, encoder)
