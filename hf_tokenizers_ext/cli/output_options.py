"""Options that the commands which write a result share."""

from typing import Annotated

import typer

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what the destination already holds.")]
