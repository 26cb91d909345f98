r"""Custom split patterns between `regex`, which runs them here, and Oniguruma, which reads tokenizer.json.

The two agree on nearly everything. The trap is `\p{N}{1,3}+`: possessive for `regex` and tiktoken, but
a repeated group for Oniguruma, so that the same text would split long numbers differently.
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


def to_oniguruma(pattern: str) -> str:
    tokens = [_TO_ONIGURUMA.get(token, token) for token in _TOKEN.findall(pattern)]
    # Its `m` is our `s`. Our `m` is always on, there as here.
    tokens = [_with_flags(token, {"m": "", "s": "m"}) for token in tokens]
    return _regrouped(tokens, "(?>{atom}{count})")


def from_oniguruma(pattern: str) -> str:
    tokens = _TOKEN.findall(pattern)
    for token in tokens:
        members = re.sub(rf"{_ESCAPE}|\[:\^?\w+:\]", "", token[1:])
        if token.startswith("[") and ("[" in members or "&&" in members):
            raise ValueError(f"the nested character class {token}... of the Split pattern is not supported")
    tokens = [_with_flags(_FROM_ONIGURUMA.get(token, token), {"m": "s"}) for token in tokens]
    return _regrouped(tokens, "(?:{atom}{count})+")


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
