"""Write the pages of docs/reference that follow from the code: `python scripts/make_reference.py`.

The pages are committed, so that they can be read without the site. A test fails if one is out of date.
"""

from pathlib import Path

from reference.api import api_page
from reference.commands import commands_page
from reference.recipe import recipe_page

FOLDER = Path(__file__).parents[1] / "docs/reference"
PAGES = {"api.md": api_page, "commands.md": commands_page, "recipe.md": recipe_page}


def main() -> None:
    for name, make in PAGES.items():
        (FOLDER / name).write_text(make(), encoding="utf-8")


if __name__ == "__main__":
    main()
