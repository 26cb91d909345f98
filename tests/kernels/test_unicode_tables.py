"""The pinned Unicode data decides ids, so a change in how it is written must change no code point."""

import runpy
from hashlib import sha256
from pathlib import Path

from hf_tokenizers_ext.runtime.text import unicode_data
from hf_tokenizers_ext.runtime.text.unicode_tables import character_mapping, code_point_ranges

MAPPINGS = ("lowercase", "canonical", "compatible", "composed_of", "combining_class", "fold")


def test_every_table_has_the_code_points_that_were_pinned():
    tables = {
        name: character_mapping(name) if name in MAPPINGS else code_point_ranges(name)
        for name in unicode_data.TABLES
        if not name.startswith("split_script")
    }
    for number, name in enumerate(unicode_data.TABLES["split_scripts"].split()):
        tables[f"split_script:{number}"] = code_point_ranges(name)
    # Taken when each table listed all of its own ranges.
    assert (len(tables), sha256(repr(tables).encode()).hexdigest()[:16]) == (361, "ac8ab4829a99f72f")


def test_the_tables_are_as_the_script_writes_them():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "pin_unicode.py"))
    written = script["write_module"](script["pinned_tables"]())
    # The first line names the installed `tokenizers`.
    assert written.splitlines()[1:] == Path(unicode_data.__file__).read_text("utf-8").splitlines()[1:]
