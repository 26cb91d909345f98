"""Fixing the date in a template that writes today's, so that all the chats of a job have the same one."""

import json
import re
from datetime import date

_CLOCK_CALL = re.compile(r"""\bstrftime_now\(\s*(?:format\s*=\s*)?(["'])([^"'\\]*)\1\s*\)""")


def writes_the_date(template: str) -> bool:
    return bool(_CLOCK_CALL.search(template))


def on_day(template: str, day: date) -> str:
    """Each call gives way to its result, because transformers lets no function of ours into its sandbox."""
    return _CLOCK_CALL.sub(lambda call: json.dumps(day.strftime(call[2]), ensure_ascii=False), template)
