"""A tokenizer that is in memory already, as one of ours."""

from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from ...runtime.api.backend_reading import read_backend
from ...runtime.api.preset_tokenizers import BERT_SETTINGS, class_for
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.saving import changeable_settings
from ...runtime.folder.transformers_versions import native_special_tokens


def from_object(original: Tokenizer | PreTrainedTokenizerFast, settings: dict[str, Any]) -> PipelineTokenizer:
    """With the pipeline that it has now, and its general settings. Its class's own methods stay behind."""
    asked = set(settings)
    if isinstance(original, PreTrainedTokenizerFast):
        settings = native_special_tokens(changeable_settings(original)) | settings
        original = original.backend_tokenizer
    source = read_backend(original)
    kind = class_for(source.pipeline)
    if kind is PipelineTokenizer and (
        refused := sorted(asked & {"add_prefix_space", "legacy", *BERT_SETTINGS})
    ):
        raise ValueError(
            f"{' and '.join(refused)} cannot be applied to this pipeline; change its steps instead"
        )
    return kind(tokenizer_object=source, **settings)
