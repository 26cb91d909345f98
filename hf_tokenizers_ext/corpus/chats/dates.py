"""Stopping the clock for a template that writes the date or the time, so that all chats of a job agree."""

import json
import re
from collections.abc import Callable
from datetime import date, datetime

from jinja2 import TemplateSyntaxError
from jinja2.nodes import Name
from transformers.utils import chat_template_utils

CLOCK = "strftime_now"
_LITERAL_CALL = re.compile(rf"""\b{CLOCK}\(\s*(?:format\s*=\s*)?(["'])([^"'\\]*)\1\s*\)""")


def reads_clock(template: str) -> bool:
    """Whether the template uses the clock, and does not only mention it in a comment or in its text."""
    try:
        tree = chat_template_utils._compile_jinja_template("").environment.parse(template)
    except TemplateSyntaxError:  # Rendering reports a broken template, with its line.
        return False
    return any(node.name == CLOCK for node in tree.find_all(Name))


def stopped_clock(moment: datetime) -> Callable[[str], str]:
    def strftime_now(format: str) -> str:
        return moment.strftime(format)

    return strftime_now


def with_stopped_clock(template: str, moment: datetime) -> str:
    """A template that transformers renders as it renders `template`, except that the time is `moment`.

    transformers takes no function as a variable, but it keeps a sandbox for each template. The comment
    gives the result a sandbox that no other caller shares.
    """
    template = f"{{# {moment} #}}\n{template}"
    chat_template_utils._compile_jinja_template(template).globals[CLOCK] = stopped_clock(moment)
    return template


def on_day(template: str, moment: date) -> str:
    """The text whose digest a manifest stores: each call with a literal format gives way to its result."""
    return _LITERAL_CALL.sub(lambda call: json.dumps(moment.strftime(call[2]), ensure_ascii=False), template)
