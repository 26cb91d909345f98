"""`hftok speed`."""

from typing import Annotated

import typer

from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages


@reads_sources
def speed(
    tokenizer: Annotated[str, typer.Argument(help="A folder, a vocabulary file or a Hub id.")],
    flags: SourceFlags,
    threads: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="The most threads to try. The default is what a call uses."),
    ] = None,
    megabytes: Annotated[
        int,
        typer.Option(
            min=1,
            help="How much text to take from the start of the corpus. It must fit in memory with its ids.",
        ),
    ] = 500,
) -> None:
    """Measure encoding on 1, 2, 4 and more threads, beside gigatoken if it is installed.

    The table has the MB/s of one `encode_flat` call, for a first pass and for a warm second one. Its title
    says so if gigatoken's ids differ. Each figure is one run in a fresh process, so use an idle machine.
    """
    from ..analysis.speed_curve import curve_table, measure_curve
    from ..formats.opening.door import open_tokenizer
    from ..runtime.engine.threads import thread_count

    sources, opened = flags.sources(), open_tokenizer(tokenizer, "pipeline")
    with messages.status("Measuring"):
        points = list(measure_curve(opened, sources, threads or thread_count(), megabytes * 10**6))
    print_table(curve_table(points))
