"""Run a tokenizer of transformers' own, or of anyone's, on the kernels."""

from .patching import patch_transformers
from .subclasses import speed_up

__all__ = ["patch_transformers", "speed_up"]
