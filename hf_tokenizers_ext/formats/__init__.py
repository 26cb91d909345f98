"""Other libraries' vocabulary files, in and out."""

from .comparison import Comparison
from .converting import convert_to_gguf, export_tokenizer, import_tokenizer
from .opening.loading import load

__all__ = ["Comparison", "convert_to_gguf", "export_tokenizer", "import_tokenizer", "load"]
