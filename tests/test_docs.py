import re
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUOTED_SOURCE = re.compile(r"^```py\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_TORCH = re.compile(r"LMHeadModel|ForCausalLM|\bTrainer\b|import pipeline")


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [(page.parent / file if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HFTOK_TEST_DATA", raising=False)
    namespace = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        if NEEDS_TORCH.search(example):
            pytest.importorskip("torch")
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)
    ] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(PAGES[0])} == set()


def test_the_architecture_page_quotes_the_source_as_it_is():
    source = "".join(path.read_text(encoding="utf-8") for path in PROJECT.glob("hf_tokenizers_ext/**/*.py"))
    blocks = QUOTED_SOURCE.findall((PROJECT / "docs/architecture.md").read_text(encoding="utf-8"))
    definitions = [definition for block in blocks for definition in block.split("\n\n\n")]
    assert definitions and [each for each in definitions if each not in source] == []
