"""Enumerable spaces of configurations, and sweeps that train and compare a space of tokenizers."""

from .composites import Product, Union
from .hashes import save_hashes
from .names import config_hash, config_name
from .space import Choice, Space

__all__ = ["Choice", "Product", "Space", "Union", "config_hash", "config_name", "save_hashes"]
