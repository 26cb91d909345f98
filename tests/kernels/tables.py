"""Hypothesis strategies for the model of a tokenizer.json, and for texts that suit it."""

from itertools import product

from hypothesis import strategies as st

from hf_tokenizers_ext.runtime.models.model import BYTE_TOKENS
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET
from tests.kernels.components import component, one_of
from tests.kernels.vocabularies import texts_of

KNOWN = [*"abc▁ Ġé漢1.\n"]
texts = texts_of(*KNOWN, *"aab  AÉ字🙂\t\u0301ﬁ2,", "<unk>", "<s>", "ab c", "<0x61>", max_size=24)
switch = st.booleans()


def numbered(tokens):
    return {token: id_ for id_, token in enumerate(dict.fromkeys(tokens))}


@st.composite
def bpe_tables(draw):
    """Merges come in any order, and several may make one token. Stock garbles what has no unknown token."""
    falls_back = draw(switch)
    prefix, suffix = (None, None) if falls_back else (draw(one_of(None, "##")), draw(one_of(None, "</w>")))
    characters = draw(st.lists(st.sampled_from(KNOWN), min_size=4)) + [*ALPHABET] * draw(one_of(0, 0, 1))
    places = list(product(dict.fromkeys(["", prefix or ""]), dict.fromkeys(["", suffix or ""])))
    tokens = [before + character + after for character in characters for before, after in places]
    usual, merges = tokens[: len(KNOWN) * len(places)], []
    for _ in range(draw(st.integers(0, 25))):
        left = draw(st.sampled_from([token for token in usual if not token.endswith("</w>")]))
        right = draw(st.sampled_from([token for token in usual if token.startswith(prefix or "")]))
        merges.insert(draw(st.integers(0, len(merges))), [left, right])
        usual.append(left + right[len(prefix or "") :])
    return {
        "type": "BPE",
        "vocab": numbered(["<unk>", *tokens, *usual, *[*BYTE_TOKENS] * falls_back]),
        "merges": merges,
        "unk_token": "<unk>",
        "continuing_subword_prefix": prefix,
        "end_of_word_suffix": suffix,
        "fuse_unk": draw(switch),
        "byte_fallback": falls_back,
        "ignore_merges": draw(one_of(False, False, True)),
    }


words = st.lists(texts_of(*KNOWN, *"aab▁", max_size=3).filter(bool), min_size=3, max_size=40)


@st.composite
def unigram_tables(draw):
    falls_back, scores = (
        draw(switch),
        one_of(-1.0, -2.0, -0.1, -0.3, -9.876543998718262, -13.590919494628906, 25.0),
    )
    pieces = ["<unk>", *draw(words), *[*BYTE_TOKENS] * falls_back]
    rows = [[piece, -5.0 if piece in BYTE_TOKENS else draw(scores)] for piece in dict.fromkeys(pieces)]
    return {"type": "Unigram", "unk_id": 0, "vocab": rows, "byte_fallback": falls_back}


TABLES = {
    "BPE": bpe_tables(),
    "Unigram": unigram_tables(),
    "WordLevel": component(
        "WordLevel", vocab=words.map(lambda some: numbered(["<unk>", *some])), unk_token=st.just("<unk>")
    ),
    "WordPiece": component(
        "WordPiece",
        vocab=words.map(lambda some: numbered(["<unk>", *some, *(f"##{word}" for word in some)])),
        unk_token=st.just("<unk>"),
        continuing_subword_prefix=st.just("##"),
        max_input_chars_per_word=one_of(5, 100),
    ),
}
