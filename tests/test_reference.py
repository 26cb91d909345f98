"""The reference is complete, and its generated pages are current."""

import re

import pytest
import typer.main

from hf_tokenizers_ext import TrainingConfig
from hf_tokenizers_ext.cli import app
from tests.manual.pages import PAGES, PROJECT

pytest.importorskip("griffe", reason="needs the docs extra")

import make_reference
from reference.api import public_entries
from reference.markup import literal, table
from site_hooks import on_page_markdown

REFERENCE = PROJECT / "docs/reference"


@pytest.fixture(scope="module")
def entries():
    return [entry for entries in public_entries().values() for entry in entries]


@pytest.mark.parametrize("name", make_reference.PAGES)
def test_a_generated_page_is_current(name):
    committed = (REFERENCE / name).read_text(encoding="utf-8")
    assert committed == make_reference.PAGES[name](), "run python scripts/make_reference.py"


def test_every_public_name_has_a_docstring(entries):
    assert {"speed_up", "PipelineTokenizer.encode_flat"} <= {entry.name for entry in entries}
    assert [entry.name for entry in entries if not entry.docstring] == []


def test_every_public_name_is_shown_by_a_page_or_is_a_type_in_a_signature(entries):
    """The API page shows every name, so it does not count."""
    pages = [page for page in PAGES if PROJECT / "docs" in page.parents and page != REFERENCE / "api.md"]
    manual = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    types = {
        word
        for entry in entries
        for word in re.findall(r"\b[A-Z]\w+", entry.signature)
        if word != entry.name.partition(".")[0]
    }
    assert sorted({entry.name for entry in entries if "." not in entry.name} - shown - types) == []


def test_every_command_and_option_has_help():
    commands = typer.main.get_command(app).commands
    assert [
        f"{name} {part.name}"
        for name, command in commands.items()
        for part in (command, *command.params)
        if not part.help and not part.hidden
    ] == []


def test_every_setting_of_a_recipe_has_a_description():
    schema = TrainingConfig.model_json_schema()
    assert [
        f"{model['title']}.{name}"
        for model in (schema, *schema["$defs"].values())
        for name, setting in model["properties"].items()
        if not setting.get("description")
    ] == []


def test_the_environment_variables_are_those_that_the_source_reads():
    source = "".join(path.read_text(encoding="utf-8") for path in PROJECT.glob("hf_tokenizers_ext/**/*.py"))
    read = {*re.findall(r"\bHFTOK_[A-Z_]+", source), *re.findall(r'environ(?:\.get\(|\[)"(\w+)"', source)}
    page = (REFERENCE / "environment-variables.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE)) == read


def test_help_texts_stay_text_in_a_table():
    markdown = pytest.importorskip("markdown")
    row = [literal("'*.png' or '*.gif', <s>, a|b, `<|end|>`"), "`<s>`"]
    html = markdown.markdown(on_page_markdown(table(["A", "B"], [row])), extensions=["tables"])
    assert re.findall("<td>(.*)</td>", html) == [
        "'*.png' or '*.gif', &lt;s&gt;, a|b, <code>&lt;|end|&gt;</code>",
        "<code>&lt;s&gt;</code>",
    ]
