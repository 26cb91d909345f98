"""The examples of every page run, and its links lead somewhere. CONTRIBUTING.md says how to write a page."""

import os
import re
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.manual import shell
from tests.manual.pages import PAGES, PROJECT, blocks, name_of, prose
from tests.manual.samples import Samples

NEEDS_TORCH = re.compile(r"LMHeadModel|ForCausalLM|AutoModel|\bTrainer\b|import pipeline|torch|hftok adapt")
NAMED_FILE = re.compile(r"# (\S+\.yaml)\n")
LANGUAGES = {"python", "sh", "yaml", "py", "json", "text", "dockerfile"}


def examples(page):
    return [block for block in blocks(page) if block.language in ("python", "sh", "yaml")]


def compiled(block, page):
    """The blank lines make a traceback point into the page."""
    return compile("\n" * (block.line - 1) + block.code, page, "exec")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return Samples(tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_the_examples_of_a_page_run_in_order(page, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HFTOK_TEST_DATA", raising=False)
    namespace = {"__name__": "__main__"}
    with patch.dict(os.environ):
        for block in examples(page):
            if block.excuse:
                continue
            if NEEDS_TORCH.search(block.code):
                pytest.importorskip("torch")
            samples.supply(block.code)
            if block.language == "python":
                exec(compiled(block, page), namespace)
            elif block.language == "sh":
                shell.run(block.code)
            elif named := NAMED_FILE.match(block.code):
                Path(named[1]).write_text(block.code, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_that_cannot_run_here_parse(page):
    assert {block.language for block in blocks(page)} <= LANGUAGES
    for block in examples(page):
        if block.excuse and block.language == "python":
            compiled(block, page)
        elif block.excuse and block.language == "sh":
            shell.parse(block.code)


def test_the_shell_hands_arguments_and_output_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell.run("command=train\nhftok $command '--help' | grep -c -e --vocab-size > found")
    assert Path("found").read_text().strip() != "0"


@pytest.mark.parametrize("check", [shell.run, shell.parse])
@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("A=1 hftok train --out x \\\n  --no-such-flag", "No such option"),
        ("hftok train --data corpus.txt", "out"),
        ("hftok trian", "trian"),
        ("if true", "status 2"),
    ],
)
def test_a_wrong_shell_example_fails(check, script, complaint):
    with pytest.raises(Exception, match=complaint):
        check(script)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)
    ] == []


@pytest.fixture(scope="module")
def source():
    return "".join(path.read_text(encoding="utf-8") for path in PROJECT.glob("hf_tokenizers_ext/**/*.py"))


def test_the_page_for_contributors_quotes_the_source_as_it_is(source):
    quotes = [block.code for block in blocks(PROJECT / "CONTRIBUTING.md") if block.language == "py"]
    assert quotes and [quote for quote in quotes if quote not in source] == []


def test_the_page_for_contributors_names_only_what_exists(source):
    page = prose(PROJECT / "CONTRIBUTING.md").partition("## Tests")[0]
    files = [
        path.as_posix()
        for folder in ("hf_tokenizers_ext", "scripts", "tests")
        for path in (PROJECT / folder).rglob("*.py")
    ]
    named = re.findall(r"`([\w/]+/\w+\.py)`", page)
    assert named and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
    assert set(re.findall(r"`@?(\w+)`", page)) - set(re.findall(r"\w+", " ".join([source, *files]))) == set()


def test_troubleshooting_quotes_real_messages(source):
    messages = re.findall(r'"([^"]+)"', re.sub(r"`[^`]*`", "", prose(PROJECT / "docs/troubleshooting.md")))
    assert messages and [message for message in messages if message not in source] == []
