r"""Custom split patterns between `regex`, which runs them here, and Oniguruma, which reads tokenizer.json.

The two agree on nearly everything. One trap is `\p{N}{1,3}+`: possessive for `regex` and tiktoken, but
a repeated group for Oniguruma, so that the same text would split long numbers differently. The other
is `\w`, so it is written out in terms that both read alike.
"""

import re

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\x\w{2}|\\u\w{4}|\\U\w{8}|\\."
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[\^?\]?(?:{_ESCAPE}|\[:\^?\w+:\]|[^]])*\]|\{{[\d,]+\}}\+?|\(\?P<|\(\?[a-z-]+[:)]|.",
    re.DOTALL,
)
_FLAGS = re.compile(r"\(\?[a-z-]+[:)]")
_TO_ONIGURUMA = {r"\Z": r"\z", "(?P<": "(?<"}
_FROM_ONIGURUMA = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\h": "[0-9A-Fa-f]", r"\H": "[^0-9A-Fa-f]"}

# `regex` counts the zero-width joiners as word characters. Oniguruma does not, but outside brackets it
# counts the superscripts and fractions of Latin-1.
_WORD_MEMBERS = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}"
_REGEX_WORD = rf"\u200c\u200d{_WORD_MEMBERS}"
_BARE_ONIGURUMA_WORD = f"²³¹¼½¾{_WORD_MEMBERS}"
_REGEX_MEMBERS = {r"\w": _REGEX_WORD, "[:digit:]": "0-9", "[:alnum:]": r"0-9\p{Alphabetic}"}
_ONIGURUMA_MEMBERS = {r"\w": _WORD_MEMBERS, "[:digit:]": r"\p{Nd}", "[:alnum:]": r"\p{Nd}\p{Alphabetic}"}
_MEMBER = re.compile(rf"{_ESCAPE}|\[:\^?\w+:\]|.", re.DOTALL)


def to_oniguruma(pattern: str) -> str:
    tokens = _spelled_out(_TOKEN.findall(pattern), _REGEX_WORD, _REGEX_MEMBERS)
    tokens = [_TO_ONIGURUMA.get(token, token) for token in tokens]
    # Its `m` is our `s`. Our `m` is always on, there as here.
    tokens = [_with_flags(token, {"m": "", "s": "m"}) for token in tokens]
    return _regrouped(tokens, "(?>{atom}{count})")


def from_oniguruma(pattern: str) -> str:
    tokens = _TOKEN.findall(pattern)
    for token in tokens:
        members = re.sub(rf"{_ESCAPE}|\[:\^?\w+:\]", "", token[1:])
        if token.startswith("[") and ("[" in members or "&&" in members):
            raise ValueError(f"the nested character class {token}... of the Split pattern is not supported")
    tokens = _spelled_out(tokens, _BARE_ONIGURUMA_WORD, _ONIGURUMA_MEMBERS)
    tokens = [_with_flags(_FROM_ONIGURUMA.get(token, token), {"m": "s"}) for token in tokens]
    return _regrouped(tokens, "(?:{atom}{count})+")


def _spelled_out(tokens: list[str], word: str, members: dict[str, str]) -> list[str]:
    """The tokens with `word` for the characters of a word, and with `members` replaced inside brackets."""
    if any(_FLAGS.fullmatch(token) and "a" in token for token in tokens):
        return tokens  # the two agree on ASCII words
    bare = {
        r"\w": f"[{word}]",
        r"\W": f"[^{word}]",
        r"\b": f"(?:(?<=[{word}])(?![{word}])|(?<![{word}])(?=[{word}]))",
        r"\B": f"(?:(?<=[{word}])(?=[{word}])|(?<![{word}])(?![{word}]))",
    }
    return [_bracket(token, members) if token[0] == "[" else bare.get(token, token) for token in tokens]


def _bracket(token: str, members: dict[str, str]) -> str:
    parts, word = _MEMBER.findall(token[1:]), members[r"\w"]
    # Brackets do not nest, so `\W` moves out. Control characters, which it includes, hold its place.
    rest = "[" + "".join(r"\p{Cc}" if part == r"\W" else members.get(part, part) for part in parts)
    if r"\W" not in parts:
        return rest
    return f"(?:[{word}](?<={rest}))" if token.startswith("[^") else f"(?>[^{word}]|{rest})"


def _with_flags(token: str, renamed: dict[str, str]) -> str:
    if not _FLAGS.fullmatch(token):
        return token
    token = token.translate(str.maketrans(renamed))
    return "" if token == "(?)" else token


def _regrouped(tokens: list[str], form: str) -> str:
    """The pattern with each `atom{m,n}+` spelled in `form`. An atom may be a whole group."""
    output: list[str] = []
    open_groups: list[int] = []
    atom_start = 0
    for token in tokens:
        if token.startswith("{") and token.endswith("}+"):
            output[atom_start:] = [form.format(atom="".join(output[atom_start:]), count=token[:-1])]
            continue
        atom_start = open_groups.pop() if token == ")" and open_groups else len(output)
        if token.startswith("(") and not token.endswith(")"):
            open_groups.append(len(output))
        output.append(token)
    return "".join(output)
