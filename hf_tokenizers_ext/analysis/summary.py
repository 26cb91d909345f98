"""A tokenizer at a glance, with a round-trip check on the kinds of text that tokenizers lose."""

from collections.abc import Sequence
from dataclasses import dataclass

from .audit import unreachable_ids
from .html_templates import render
from .metrics import decode, probe
from .pipeline_facts import pipeline_facts
from .tables import Table, quoted
from .vocabulary import Tokenizer, Vocabulary, read_vocabulary

AWKWARD_TEXTS = {
    "plain words": "the quick brown fox",
    "capitals": "McDonald and NASA",
    "punctuation": "don't stop, e.g. (a+b)=c!",
    "runs of spaces": "  two  spaces  ",
    "tabs and line ends": "a\tb\r\nc\n\n",
    "digits": "1234567890 3.14 007",
    "accents": "café naïve Ångström",
    "combining marks": "e\u0301 हिन्दी น้ำ",
    "compatibility forms": "ﬁ ① Ａ ½",
    "Chinese, Japanese, Korean": "漢字 ガス 한글",
    "right to left": "עברית العربية",
    "emoji": "🙂 👩\u200d🔬",
    "control characters": "\x00\x1b[0m\x7f",
    "text that looks like a token": "<0x41> ##ing ▁ Ġ",
}
_EXAMPLES = 5
_EXAMPLE_BYTES = 24
_SPECIAL_TOKENS_LISTED = 32
_NO_LIMIT = 10**18  # transformers writes 1e30 where there is no limit.


@dataclass(frozen=True)
class Summary:
    """What `inspect` returns without a text. `failures` maps each kind of text lost to what came back."""

    facts: dict[str, str]
    special_tokens: Table
    failures: dict[str, str]

    def tables(self) -> list[Table]:
        passed = len(AWKWARD_TEXTS) - len(self.failures)
        changed = [
            [kind, quoted(AWKWARD_TEXTS[kind].encode()), quoted(decoded.encode())]
            for kind, decoded in self.failures.items()
        ]
        verdict = f"Round trip: {passed} of {len(AWKWARD_TEXTS)} kinds of text come back unchanged"
        return [
            Table("Tokenizer", ["Property", "Value"], list(self.facts.items()), text_columns=(0, 1)),
            self.special_tokens,
            Table(verdict, ["Kind", "Text", "Comes back as"], changed, text_columns=(0, 1, 2)),
        ]

    def _repr_html_(self) -> str:
        return render("inline.html.jinja", runs=[], tables=self.tables())


def summarize(tokenizer: Tokenizer) -> Summary:
    vocabulary = read_vocabulary(tokenizer)
    unreachable = unreachable_ids(tokenizer, vocabulary)
    by_length = sorted(
        vocabulary.contents.keys() - vocabulary.added_ids, key=lambda id: -len(vocabulary.contents[id])
    )
    superwords = [id for id in sorted(by_length) if len(vocabulary.contents[id].split()) > 1]
    facts = describe(tokenizer, vocabulary)
    if superwords:
        facts["Tokens that span words"] = f"{len(superwords):,}  {examples(vocabulary, superwords)}"
    facts |= {
        "Longest tokens": examples(vocabulary, by_length[:3]),
        "Unreachable tokens": f"{len(unreachable):,}  {examples(vocabulary, unreachable)}".strip(),
    }
    return Summary(facts, special_token_table(tokenizer), round_trip_failures(tokenizer))


def describe(tokenizer: Tokenizer, vocabulary: Vocabulary) -> dict[str, str]:
    facts = {
        "Class": type(tokenizer).__name__,
        "Algorithm": vocabulary.algorithm,
        "Vocabulary": f"{len(vocabulary):,} tokens",
    }
    if vocabulary.own is not None:
        facts |= pipeline_facts(vocabulary.own.pipeline)
    if getattr(tokenizer, "chat_template", None):
        facts["Chat template"] = "yes"
    if tokenizer.model_max_length < _NO_LIMIT:
        facts["Model length"] = f"{tokenizer.model_max_length:,} tokens"
    marked = tokenizer("", return_special_tokens_mask=True)
    parts = [
        vocabulary.pieces[id] if special else None
        for id, special in zip(marked["input_ids"], marked["special_tokens_mask"], strict=True)
    ]
    facts["Added to each text"] = " ".join(filter(None, parts)) or "nothing"
    return facts


def special_token_table(tokenizer: Tokenizer) -> Table:
    roles = {role.removesuffix("_token"): token for role, token in tokenizer.special_tokens_map.items()}
    rows = [
        [str(id), token.content, ", ".join(role for role in roles if roles[role] == token.content)]
        for id, token in sorted(tokenizer.added_tokens_decoder.items())
        if token.special
    ]
    title = "Special tokens" if rows else "No special tokens"
    if len(rows) > _SPECIAL_TOKENS_LISTED:
        title = f"Special tokens: {_SPECIAL_TOKENS_LISTED} of {len(rows):,}"
        rows = sorted(rows, key=lambda row: not row[2])[
            :_SPECIAL_TOKENS_LISTED
        ]  # Tokens with a role come first.
    return Table(title, ["Id", "Token", "Role"], rows, text_columns=(1, 2))


def round_trip_failures(tokenizer: Tokenizer) -> dict[str, str]:
    rows = probe(tokenizer, list(AWKWARD_TEXTS.values()))
    decoded = {kind: decode(tokenizer, ids) for kind, ids in zip(AWKWARD_TEXTS, rows, strict=True)}
    return {kind: text for kind, text in decoded.items() if text != AWKWARD_TEXTS[kind]}


def examples(vocabulary: Vocabulary, ids: Sequence[int]) -> str:
    """The first few of `ids` as text, the long ones cut short."""

    def example(id: int) -> str:
        piece, content = vocabulary.pieces[id], vocabulary.contents[id]
        # "##." and "<0x41>" can be unreachable where "." and "A" are not.
        if piece.encode()[1:].endswith(content) or (
            id in vocabulary.fallback_ids and piece.startswith("<0x")
        ):
            content = piece.encode()
        if len(content) <= _EXAMPLE_BYTES:
            return quoted(content)
        return f"{quoted(content[:_EXAMPLE_BYTES].decode(errors='ignore').encode())}… ({len(content)} bytes)"

    return " ".join(map(example, ids[:_EXAMPLES]))
