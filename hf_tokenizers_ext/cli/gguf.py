"""`hftok gguf`."""

from pathlib import Path
from typing import Annotated

import typer

from .convert import AllowDifferentIds, report_comparison
from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources


@reads_sources
def gguf(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL_DIR", help="A folder with a saved model and its tokenizer.")
    ],
    llama_cpp: Annotated[Path, typer.Option(metavar="DIR", help="A folder with llama.cpp's source.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The GGUF file to write.")],
    flags: SourceFlags,
    outtype: Annotated[
        str,
        typer.Option(
            help="The type of the weights: f32, f16, bf16, q8_0, tq1_0, tq2_0, or auto for 16 bits."
        ),
    ] = "auto",
    allow_different_ids: AllowDifferentIds = False,
    overwrite: Overwrite = False,
) -> None:
    """Convert a model and its tokenizer to one GGUF file for llama.cpp, after checking the ids.

    llama.cpp's own converter writes the weights, and needs torch. Its source need not be built. The ids are
    checked as by `hftok export`, against a separate implementation of llama.cpp's rule.
    """
    from ..formats import convert_to_gguf

    comparison = convert_to_gguf(
        model,
        out,
        llama_cpp=llama_cpp,
        outtype=outtype,
        data=flags.sources_if_any(),
        allow_different_ids=allow_different_ids,
        overwrite=overwrite,
    )
    report_comparison(comparison, out)
