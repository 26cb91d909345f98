"""Write runtime/text/unicode_data.py by asking the installed `tokenizers` about every code point.

That library draws on several Unicode versions at once (Oniguruma's, Rust's, and those of three crates),
so no published table matches it. Running this again can change ids: do so only for a new folder format.
"""

import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

TARGET = Path(__file__).parents[1] / "hf_tokenizers_ext" / "runtime/text/unicode_data.py"
CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"


def ranges(characters: Iterable[str]) -> str:
    runs = groupby(enumerate(map(ord, characters)), key=lambda item: item[1] - item[0])
    spans = [[point for _, point in run] for _, run in runs]
    return " ".join(f"{span[0]:x}" + (f"-{span[-1]:x}" if len(span) > 1 else "") for span in spans)


def mapping(pairs: Iterable[tuple[str, str]]) -> str:
    return " ".join(f"{ord(source):x}:" + ",".join(f"{ord(c):x}" for c in target) for source, target in pairs)


def matching(pattern: str) -> str:
    return normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str("".join(CHARACTERS))


def changes(normalize: Callable[[str], str]) -> dict[str, str]:
    results = ((c, normalize(c)) for c in CHARACTERS if ord(c) not in HANGUL_SYLLABLES)
    return {c: result for c, result in results if result != c}


def bert(**steps: bool) -> Callable[[str], str]:
    off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
    return normalizers.BertNormalizer(**off | steps).normalize_str


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> list[str]:
    return [c for c in CHARACTERS if len(splitter.pre_tokenize_str(f"a{c}a")) == 3]


def word_characters() -> list[str]:
    """Those that keep a `single_word` token from matching beside them."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.add_tokens([AddedToken("<x>", single_word=True)])
    return [c for c in CHARACTERS if 1 not in tokenizer.encode(f"<x>{c}").ids]


def combining_classes(decompose: Callable[[str], str]) -> dict[str, str]:
    """A class never changes once assigned, so only which marks the library reorders is asked."""
    lowest, highest = "\u0334", "\u0345"
    probes = (
        (c, f"a{highest}{c}{lowest}") for c in CHARACTERS if unicodedata.combining(c) and decompose(c) == c
    )
    return {c: chr(unicodedata.combining(c)) for c, probe in probes if decompose(probe)[1] != highest}


def compositions(decomposed: dict[str, str]) -> dict[str, str]:
    compose = normalizers.NFC().normalize_str
    composites = (c for c, parts in decomposed.items() if compose(parts) == c)
    return {
        c: "".join(chr(int(part, 16)) for part in unicodedata.decomposition(c).split()) for c in composites
    }


def main() -> None:
    decompose = normalizers.NFD().normalize_str
    canonical = changes(decompose)
    compatible = changes(normalizers.NFKD().normalize_str)
    cleaned = changes(bert(clean_text=True))
    stripped = changes(bert(strip_accents=True))
    tables = {name: ranges(matching(rf"\p{{{name}}}")) for name in CATEGORIES.split()} | {
        "white_space": ranges(matching(r"\s")),
        "word": ranges(word_characters()),
        "numeric": ranges(isolated_by(pre_tokenizers.Digits(individual_digits=True))),
        "bert_punctuation": ranges(isolated_by(pre_tokenizers.BertPreTokenizer())),
        "bert_removed": ranges(c for c, result in cleaned.items() if not result),
        "bert_ideograph": ranges(changes(bert(handle_chinese_chars=True))),
        "bert_accent": ranges(c for c, result in stripped.items() if not result and c not in canonical),
        "lowercase": mapping(changes(bert(lowercase=True)).items()),
        "canonical": mapping(canonical.items()),
        "compatible": mapping((c, parts) for c, parts in compatible.items() if canonical.get(c) != parts),
        "composed_of": mapping(compositions(canonical).items()),
        "combining_class": mapping(combining_classes(decompose).items()),
    }
    entries = "".join(
        f'    "{name}": """\n{textwrap.fill(table, 110, break_on_hyphens=False)}\n""",\n'
        for name, table in tables.items()
    )
    TARGET.write_text(
        f'"""Unicode as `tokenizers` {tokenizers.__version__} sees it. Written by scripts/pin_unicode.py.\n\n'
        "In hexadecimal, `first-last` is a range of code points and `source:target,...` a mapping.\n"
        'The facts are those of the Unicode Character Database, © Unicode, Inc.\n"""\n\n'
        f"TABLES = {{\n{entries}}}\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
