"""The HTML templates. Every value in them is escaped; none is ever marked safe."""

from base64 import b64encode
from typing import Any

import jinja2

from .tables import counted, visible

# The colors are pale enough for dark text, in a terminal and on a page.
TOKEN_COLORS = ("#cfe3ff", "#ffe3b3", "#c9f0d6", "#f3d4ee", "#e2e0c3")
UNKNOWN_COLOR = "#ff9d94"

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(token_colors=TOKEN_COLORS, unknown_color=UNKNOWN_COLOR)
_environment.filters.update(
    visible=visible,
    counted=counted,
    svg_url=lambda svg: f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}",
)


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
