import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hf_tokenizers_ext.corpus import Tally
from hf_tokenizers_ext.corpus.reading import read_batches, text_formats
from hf_tokenizers_ext.corpus.reading.line_kernel import scan_text_lines

EVERY_CHARACTER = [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point <= 0xDFFF]
RUNS = st.builds(
    str.__mul__, st.sampled_from(" \t\x1c\x85\u3000\0a字😀"), st.sampled_from([1, 2, 63, 64, 65])
)


@pytest.fixture(autouse=True, scope="module")
def _on_the_kernels():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HFTOK_ENGINE", "kernels")
        yield


@given(st.lists(st.lists(RUNS, max_size=3).map("".join)), st.booleans())
@example([""] * 300 + ["a"] * 300, True)
def test_finds_the_lines_that_are_not_blank(lines, line_ends):
    texts, line_count = scan_text_lines("".join(line + "\n" for line in lines).encode(), line_ends)
    assert texts.to_pylist() == [line + "\n" * line_ends for line in lines if line.strip()]
    assert line_count == len(lines)


@pytest.mark.parametrize("line_ends", [False, True])
def test_arrow_reads_the_same_from_every_character(line_ends, tmp_path, monkeypatch):
    (path := tmp_path / "all.txt").write_bytes("\n".join(["first" * 20, *EVERY_CHARACTER]).encode())

    def read():
        tally = Tally()
        return list(read_batches(path, line_ends=line_ends, tally=tally)), tally

    by_kernel = read()
    monkeypatch.setattr(text_formats, "scan_text_lines", lambda *_: None)
    assert by_kernel == read()


@pytest.mark.parametrize("damaged", [b"a\xff\n", b"\xe5\xad\n\x97\n", b"\xed\xa0\x80\n"])
def test_leaves_bad_utf8_to_the_reader_that_names_the_line(damaged):
    assert scan_text_lines(damaged, False) is None
