"""See what a tokenizer does: measure it on text, look at its tokens, and describe it in a model card."""

from .card import CardDetails, model_card
from .evaluation import Evaluation, evaluate
from .inspection import inspect
from .likelihood import bits_per_byte
from .metrics import Metrics
from .report import html_report

__all__ = [
    "CardDetails",
    "Evaluation",
    "Metrics",
    "bits_per_byte",
    "evaluate",
    "html_report",
    "inspect",
    "model_card",
]
