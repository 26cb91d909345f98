import pytest

from hf_tokenizers_ext.cli.source_options import SourceFlags
from hf_tokenizers_ext.corpus import Source
from hf_tokenizers_ext.corpus.reading.source import published


@pytest.mark.parametrize(
    ("path", "public"),
    [
        ("clients/acme/mail.txt", ".../mail.txt"),
        ("./clients/acme/mail.txt", ".../mail.txt"),
        ("clients\\acme\\mail.txt", ".../mail.txt"),
        ("clients/notes", ".../notes"),
        ("clients/*/*.txt", ".../*.txt"),
        ("clients/acme", ".../*"),
        ("clients/acme.com/", ".../*"),
        ("clients", ".../*"),
        ("~/clients/acme.com", ".../*"),
        (".", ".../*"),
        ("s3://acme.com", ".../*"),
        ("s3://bucket/acme", ".../*"),
        ("https://me:secret@acme.com/a/mail.txt?key=a/b", ".../mail.txt"),
        ("mail.txt", "mail.txt"),
        ("*.txt", "*.txt"),
        ("Salesforce/wikitext", "Salesforce/wikitext"),
        ("owner/corpus-v1.5", "owner/corpus-v1.5"),
    ],
)
def test_a_published_source_names_no_folder(tmp_path, monkeypatch, path, public):
    for folder in ("acme", "acme.com"):
        (tmp_path / "clients" / folder).mkdir(parents=True)
    (tmp_path / "clients/notes").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    source = published(Source(path, column="body"))
    assert source == published(source) == Source(public, column="body")


def test_an_excluded_folder_is_not_published():
    assert "acme" not in published(Source("clients/**/*.txt", exclude="acme")).model_dump_json()


def test_a_source_remembers_which_settings_were_given():
    def given(flags, *configured):
        [source] = flags.sources(configured)
        return source.model_fields_set

    assert given(SourceFlags(data=["a.txt"])) == given(SourceFlags(), Source("a.txt")) == {"path"}
    assert given(SourceFlags(data=["a.txt"], unit="line")) == {"path", "unit"}
    assert given(SourceFlags(), Source("a.txt", unit="line")) == {"path", "unit"}
