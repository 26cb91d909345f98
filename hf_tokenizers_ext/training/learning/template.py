"""The special tokens that a trained tokenizer puts around a text."""

from ...runtime.steps.templates import NO_TEMPLATE, Template, bert_template, bos_eos_template
from ..training_config import TrainingConfig


def bos_eos_template_of(config: TrainingConfig) -> Template:
    """BOS before a text and EOS after it, where the recipe asks for them."""
    id_of = config.first_tokens.index
    return bos_eos_template(
        id_of(config.bos_token) if config.bos_token and config.add_bos_token else None,
        id_of(config.eos_token) if config.eos_token and config.add_eos_token else None,
    )


def bert_template_of(config: TrainingConfig) -> Template:
    """CLS before a text and SEP after it, or nothing if the recipe lacks either role."""
    if not (config.cls_token and config.sep_token):
        return NO_TEMPLATE
    return bert_template(*map(config.first_tokens.index, (config.cls_token, config.sep_token)))
