"""`hftok count`: the documents, bytes and tokens of each source."""

from .encode import (
    BosOption,
    ChatTemplateOption,
    EosOption,
    LineEndsOption,
    SchedulerOption,
    SpecialTokensOption,
    TokenizerArgument,
    progress_bar,
    source_lines,
)
from .mixture_file import SourcesOption, mixture_of
from .source_options import SourceFlags, reads_sources
from .terminal import results


@reads_sources
def count(
    tokenizer: TokenizerArgument,
    flags: SourceFlags,
    sources: SourcesOption = None,
    bos: BosOption = None,
    eos: EosOption = None,
    keep_line_ends: LineEndsOption = None,
    split_special_tokens: SpecialTokensOption = True,
    chat_template: ChatTemplateOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Count the documents, bytes and tokens of each source as `encode` would, and write nothing.

    For a --sources file with shares, it prints what each source holds and the weight that its share takes.
    """
    from ..corpus import count_corpus
    from ..corpus.shards.budgets import budget_of, weights_for

    mixture = mixture_of(sources, flags)
    with progress_bar() as on_progress:
        counts = count_corpus(
            tokenizer,
            mixture.sources,
            bos=bos,
            eos=eos,
            keep_line_ends=keep_line_ends,
            split_special_tokens=split_special_tokens,
            chat_template=chat_template,
            scheduler=scheduler,
            on_progress=on_progress,
        )
    lines = source_lines(mixture.sources, counts)
    if budget := budget_of(mixture.shares, mixture.tokens, mixture.sources):
        weights = weights_for(budget, mixture.sources, counts)
        lines = [
            f"{line}; its share takes {weight:,.4g} times that"
            for line, weight in zip(lines, weights, strict=True)
        ]
    for line in lines:
        results.print(line)
    if len(counts) > 1:
        documents, size, tokens = (
            sum(getattr(each, name) for each in counts) for name in ("documents", "text_bytes", "tokens")
        )
        results.print(f"total: {documents:,} documents, {size:,} bytes, {tokens:,} tokens")
