"""A published folder cannot be patched, so this file relies on as little of transformers as it can."""

import warnings
from typing import Any

import transformers


class StockLoader:
    """What `AutoTokenizer` finds in place of our class. It loads the folder as transformers' own class.

    It is no subclass of the stock class, so that what it loads is saved and pickled without any of our code.
    `obstacle` says why the stock class would give other ids, if it would.
    """

    def __init__(self, name: str, error: Exception, obstacle: str | None) -> None:
        self._failure = (
            f"the code of {name} in this folder cannot be imported beside transformers "
            f"{transformers.__version__} ({type(error).__name__}: {error})"
        )
        if obstacle:
            raise ImportError(
                f"{self._failure}, and transformers' own class cannot take its place: {obstacle}. "
                "Install the libraries that the folder was saved with, or save it again with a newer "
                "hf_tokenizers_ext"
            ) from error

    def register_for_auto_class(self, *_: Any, **__: Any) -> None:
        """Do nothing. A registered stock class would copy transformers' source into every folder it saves."""

    def from_pretrained(self, *arguments: Any, **options: Any) -> Any:
        stock_class = getattr(transformers, "TokenizersBackend", None) or transformers.PreTrainedTokenizerFast
        tokenizer = stock_class.from_pretrained(*arguments, **options)
        tokenizer.init_kwargs.pop("auto_map", None)  # A save would name code that it does not copy.
        warnings.warn(
            f"{self._failure}, so {stock_class.__name__} takes its place. It gives the same ids, more "
            "slowly. To get the speed back, run `hftok import` on the folder with a newer hf_tokenizers_ext",
            RuntimeWarning,
            stacklevel=3,
        )
        return tokenizer
