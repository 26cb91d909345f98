"""Other libraries' vocabulary files, in and out."""

from .comparison import Comparison
from .converting import export_tokenizer, import_tokenizer
from .loading import load

__all__ = ["Comparison", "export_tokenizer", "import_tokenizer", "load"]
