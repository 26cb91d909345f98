"""Quicker attribute look-ups for chat templates, which are most of the time that Jinja takes on a long chat.

transformers still renders the template, in its own sandbox, and that sandbox still judges every attribute.
"""

from contextlib import suppress
from typing import Any

from transformers.utils import chat_template_utils

_DICT_ATTRIBUTES = frozenset(dir(dict))
_MAX_VERDICTS = 1024  # A template can take the names of attributes from a message.


def quicken(template: str) -> None:
    """Give quicker look-ups to the sandbox in which transformers keeps this template compiled."""
    with suppress(Exception):  # Rendering reports a broken template, and works without our change.
        sandbox = chat_template_utils._compile_jinja_template(template).environment
        if "getattr" not in vars(sandbox):
            _quicken_look_ups(sandbox)


def _quicken_look_ups(sandbox: Any) -> None:
    look_up, judge, undefined = sandbox.getattr, sandbox.is_safe_attribute, sandbox.undefined
    verdicts: dict[tuple[type, str], bool] = {}

    def quick_getattr(owner: Any, name: str) -> Any:
        # For `message.role`, the sandbox would try the key only after catching an AttributeError.
        if type(owner) is dict and name not in _DICT_ATTRIBUTES:
            return owner[name] if name in owner else undefined(obj=owner, name=name)
        return look_up(owner, name)

    def is_safe_attribute(owner: Any, name: str, value: Any) -> bool:
        # The sandbox goes by the owner's class and the name alone.
        if (verdict := verdicts.get((type(owner), name))) is None:
            verdict = judge(owner, name, value)
            if len(verdicts) < _MAX_VERDICTS:
                verdicts[type(owner), name] = verdict
        return verdict

    sandbox.getattr, sandbox.is_safe_attribute = quick_getattr, is_safe_attribute
