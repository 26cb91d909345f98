"""Name the corpora that a user gives, and recognize a folder of translations."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from glob import has_magic
from pathlib import PurePosixPath, PureWindowsPath

from ..corpus import Source
from ..corpus.reading import Corpus, as_sources
from ..corpus.reading.listing import FORMATS, list_extents
from ..corpus.reading.source import published
from ..corpus.storage import CODECS, whole_url, without_credentials

# A file in English has a name such as en, eng, en-US, eng_Latn or news.en.
_ENGLISH = re.compile(r"(.*\.)?(en|eng)([_-][a-z]{2,4})?", re.IGNORECASE)


def name_corpora(data: Corpus | Mapping[str, Corpus]) -> Mapping[str, Corpus]:
    """Each of several sources is a corpus of its own, named after the end of its path."""
    if isinstance(data, Mapping):
        return data
    sources = as_sources(data)
    if sources is None:
        return {"text": data}
    return dict(zip(short_names([_titled(source.path, source) for source in sources]), sources, strict=True))


def public_names(data: Corpus | Mapping[str, Corpus]) -> dict[str, str]:
    """For each name that `name_corpora` gives, a name that reveals no folder. The user's own names stay."""
    names = list(name_corpora(data))
    if isinstance(data, Mapping) or (sources := as_sources(data)) is None:
        return dict(zip(names, names, strict=True))
    return dict(zip(names, numbered(_titled(public_name(source), source) for source in sources), strict=True))


def public_tokenizer_names(given: Sequence[str]) -> list[str]:
    """The last name of each path or Hub id, numbered where two are equal, for a page that is passed on."""
    return numbered(PurePosixPath(short_names([source])[0]).name or "tokenizer" for source in given)


def public_name(source: Source) -> str:
    """The name of a source's file, or `corpus` for a local folder."""
    name = PurePosixPath(published(source).path).name
    return "corpus" if name == "*" else name


def public_template(given: object) -> str:
    """A recipe's chat template as it is, or the last name of the file that holds it."""
    return str(given) if re.search(r"\{[{%]", str(given)) else PureWindowsPath(str(given)).name


def numbered(names: Iterable[str]) -> list[str]:
    """`a`, `b`, `a` gives `a`, `b`, `a (2)`."""
    uses: Counter[str] = Counter()
    distinct = []
    for name in names:
        uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return distinct


def _titled(path: str, source: Source) -> str:
    return " ".join(filter(None, (path, source.name, source.split)))


def short_names(paths: Sequence[str]) -> list[str]:
    """The end of each path: just enough of it to tell it from the others."""
    parts = [PurePosixPath(without_credentials(path)).parts or (path,) for path in paths]
    endings = Counter(own[-depth:] for own in set(parts) for depth in range(1, len(own) + 1))
    names = []
    for own in parts:
        depth = 2 if has_magic(own[-1]) else 1
        while depth < len(own) and endings[own[-depth:]] > 1:
            depth += 1
        names.append(str(PurePosixPath(*own[-depth:])))
    return numbered(names)


def split_by_language(corpus: Corpus) -> dict[str, Corpus] | None:
    """One source for each language, English first, if `corpus` is a folder or glob with an English file."""
    match as_sources(corpus):
        case [source] if os.path.isdir(source.path) or has_magic(source.path):
            files = [extent.path for extent in list_extents(source)]
        case _:
            return None
    by_language: dict[str, Corpus] = {
        _language(file): source.model_copy(update={"path": whole_url(file, source.path)}) for file in files
    }
    english = _find_english(by_language)
    if english is None or len(by_language) < max(len(files), 2):
        return None
    return {english: by_language[english]} | by_language


def _find_english(languages: Iterable[str]) -> str | None:
    return min(filter(_ENGLISH.fullmatch, languages), key=len, default=None)


def _language(file: str) -> str:
    name = PurePosixPath(file)
    while name.suffix.lower() in FORMATS or name.suffix.lower() in CODECS:
        name = name.with_suffix("")
    return name.name
