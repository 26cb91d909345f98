import pytest

from hf_tokenizers_ext.destination import check_destination


def test_a_new_or_empty_place_is_accepted_and_left_untouched(tmp_path):
    check_destination(tmp_path, overwrite=False)
    check_destination(tmp_path / "new" / "folder", overwrite=False)
    check_destination(tmp_path / "new" / "file", overwrite=False, is_file=True)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "empty").touch()
    check_destination(tmp_path / "empty", overwrite=False, is_file=True)


@pytest.mark.parametrize("is_file", [False, True])
def test_a_place_that_holds_something_needs_overwrite(tmp_path, is_file):
    (tmp_path / "notes").write_text("mine")
    out = tmp_path / "notes" if is_file else tmp_path
    with pytest.raises(FileExistsError, match="--overwrite"):
        check_destination(out, overwrite=False, is_file=is_file)
    check_destination(out, overwrite=True, is_file=is_file)


@pytest.mark.parametrize(
    ("name", "is_file"), [("notes", False), ("notes/a", False), ("notes/a", True), ("", True)]
)
def test_overwrite_does_not_turn_a_file_into_a_folder_or_back(tmp_path, name, is_file):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="cannot save in"):
        check_destination(tmp_path / name, overwrite=True, is_file=is_file)
