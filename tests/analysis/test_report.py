"""The page and the notebook view, as a real browser shows them."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from hf_tokenizers_ext.analysis import evaluate, html_report, inspect
from hf_tokenizers_ext.analysis.report import frequency_by_rank, report_tables, share_by_length
from tests.analysis import small_tokenizers as small

AWKWARD_NAME = "_$\\frac$ <b>漢</b>"
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.body.dataset.seen = JSON.stringify({
    title: document.title,
    text: document.body.textContent,
    tags: all("body *").map(node => node.localName),
    images: all("img").map(node => node.naturalWidth),
    addresses: all("[src], [href]").map(node => (node.src || node.href).split(":")[0]),
    fetched: performance.getEntriesByType("resource").map(entry => entry.name),
    overflows: document.documentElement.scrollWidth > innerWidth,
    rows: all("table:first-of-type tr").map(row => [...row.cells].map(cell => cell.innerText)),
    samples: all(".tokens").map(sample => ({
      top: sample.getBoundingClientRect().top,
      tokens: [...sample.children].map(span => [span.textContent, getComputedStyle(span).backgroundColor]),
    })),
  });
})</script>"""


def look_at(page, folder):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("install Chromium to test the page in a browser")
    file = folder / "page.html"
    file.write_text(page + PROBE, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        "--window-size=1280,900",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    dumped = subprocess.run(
        [chromium, *flags, "--dump-dom", file.as_uri()], capture_output=True, check=True, timeout=300
    )
    return json.loads(html.unescape(re.search('data-seen="(.*?)"', dumped.stdout.decode())[1]))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    news = tmp_path_factory.mktemp("translations")
    (news / "eng.txt").write_text("abc ab\n")
    (news / "<i>fra.txt").write_text("abd xyz\n")
    tokenizers = {"bpe": small.our_bpe(end=small.MARKUP), AWKWARD_NAME: small.stock_wordpiece()}
    corpora = {"news": news, "<u>web</u>": [small.MARKUP + small.ESCAPES]}
    return html_report(evaluate(tokenizers, corpora))


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    return look_at(page, tmp_path_factory.mktemp("browser"))


def test_the_page_draws_its_plots_without_a_network(seen):
    assert len(seen["images"]) == 3
    assert min(seen["images"]) > 0
    assert (set(seen["addresses"]), seen["fetched"], seen["overflows"]) == ({"data"}, [], False)


def test_the_page_shows_the_figures(seen):
    assert ["bpe", "8", "1.62", "2.00"] in [row[:4] for row in seen["rows"]]  # 13 bytes, 4 words
    assert ["<i>fra", "3.00", "(0.67)"] in seen["rows"]


def test_samples_are_colored_side_by_side(seen):
    bpe, wordpiece = seen["samples"][:2]
    assert [text for text, _ in bpe["tokens"]] == ["abc", " ab"]
    assert [text for text, _ in wordpiece["tokens"]] == ["ab", "c", "ab"]
    assert len({color for _, color in wordpiece["tokens"]}) == 3
    assert bpe["top"] == pytest.approx(wordpiece["top"], abs=4)


def test_markup_and_escapes_show_as_text(seen):
    assert seen["title"] == "Tokenizer report"
    assert (seen["tags"].count("script"), seen["tags"].count("img")) == (1, 3)  # the probe, and the plots
    assert not {"b", "u"} & set(seen["tags"])
    assert small.MARKUP + r"\x1b]0;title\x07\x1b[31m[bold]red[/bold]\u202e" in seen["text"]
    assert AWKWARD_NAME in seen["text"]


def test_names_stay_text_in_plots(page):
    plots = re.findall(r"base64,([^\"]+)", page)
    labels = [set(ElementTree.fromstring(base64.b64decode(plot)).itertext()) for plot in plots]
    assert [AWKWARD_NAME in texts for texts in labels] == [True] * 3
    assert "<i>fra" in labels[0]


def test_the_notebook_view(tmp_path):
    tokenizer = small.our_bpe(end=small.MARKUP)
    views = inspect(tokenizer, "abc" + small.MARKUP, trace=True), inspect(tokenizer)
    seen = look_at("<meta charset=utf-8>" + "".join(view._repr_html_() for view in views), tmp_path)
    assert [text for text, _ in seen["samples"][0]["tokens"]] == ["abc", small.MARKUP]
    assert f"264{small.MARKUP}eos" in seen["text"]
    assert (seen["title"], seen["images"], seen["tags"].count("script")) == ("", [], 1)


def test_plotted_values():
    (evaluation,) = evaluate({"bpe": small.our_bpe()}, ["abc ab ab ab x"])
    assert frequency_by_rank(evaluation) == ([1, 2, 3, 4], [3, 1, 1, 1])
    assert share_by_length(evaluation)[1][:4] == pytest.approx([100 / 3, 0, 200 / 3, 0])


def test_a_cost_made_low_by_unknown_tokens_is_marked(tmp_path):
    for language, text in {"eng": "a b a b", "deu": "abc b", "tha": "ภาษาไทย"}.items():
        (tmp_path / f"{language}.txt").write_text(text, encoding="utf-8")
    _, costs, _ = report_tables(evaluate({"bert": small.stock_wordpiece()}, tmp_path))
    assert costs.rows == [["eng", "1.00"], ["deu", "0.75"], ["tha", "(0.25)"]]
    assert "unknown" in costs.title


def test_a_page_for_text_without_tokens():
    assert "0 tokens" in html_report(evaluate({"bert": small.stock_wordpiece()}, ["\x01"]))


def test_a_page_sets_side_by_side_only_what_is_comparable():
    first, second, other = (
        evaluate({name: small.stock_bpe()}, [text])[0] for name, text in [("a", "x"), ("b", "x"), ("c", "xy")]
    )
    assert "2 tokenizers on text: 1 text, 1 byte" in html_report([first, second])
    for evaluations, message in [([], "at least one"), ([first, first], "name"), ([first, other], "a and c")]:
        with pytest.raises(ValueError, match=message):
            html_report(evaluations)
