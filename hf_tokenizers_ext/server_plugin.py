"""The entry point that vLLM and SGLang call in each of their processes, whether or not it is wanted."""

import logging
import os

_ANNOUNCED = "HFTOK_PATCH_ANNOUNCED"  # Worker processes inherit this variable, and so stay silent.


def register() -> None:
    """If HFTOK_PATCH is 1, speed up the tokenizers that the server loads, and never wait for the compiler."""
    setting = os.environ.get("HFTOK_PATCH") or "0"
    if setting not in ("0", "1"):
        raise ValueError(f"HFTOK_PATCH must be 1 or 0, not {setting!r}")
    if setting == "0":
        return

    from .runtime.jit.background import never_wait
    from .speeding import patch_transformers

    never_wait()
    patch_transformers()
    if _ANNOUNCED not in os.environ:
        os.environ[_ANNOUNCED] = "1"
        # The servers set up logging after their plugins have run. Until then, Python drops all lower levels.
        logging.getLogger(__name__).warning(
            "HFTOK_PATCH=1: hf_tokenizers_ext speeds up this server's tokenizers"
        )
