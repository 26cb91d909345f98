"""`hftok compile`."""

from importlib import import_module
from inspect import get_annotations
from pkgutil import walk_packages

import typer


def compile_() -> None:
    """Compile the kernels for encoding and decoding ahead of their first use, as when building an image.

    They serve every tokenizer and every saved folder. The kernels for training and converting are still
    compiled at their first use. The command fails, with the cause, if the kernels cannot run or if the cache
    cannot be written.
    """
    from rich.console import Console
    from rich.progress import track

    from .. import runtime
    from ..runtime.jit.cache import cache_folder, read_code
    from ..runtime.jit.compiler import ENTRY_POINTS
    from ..runtime.jit.machine_code import plan_build

    for module in walk_packages(runtime.__path__, f"{runtime.__name__}."):
        import_module(module.name)
    kernels = [each for each in ENTRY_POINTS if each.function.__module__.startswith(runtime.__name__)]
    console = Console(stderr=True)
    for kernel in track(
        kernels, "Compiling", console=console, transient=True, disable=not console.is_terminal
    ):
        classes = [cls for name, cls in get_annotations(kernel.function).items() if name != "return"]
        build = plan_build(kernel.function, kernel.options, [cls.__new__(cls) for cls in classes])
        build.compile()
        if read_code(build.name) is None:
            raise OSError(
                f"cannot write to {cache_folder()}; set NUMBA_CACHE_DIR to a folder that is writable"
            )
    typer.echo(f"{len(kernels)} kernels are in {cache_folder()}")
