"""Patterns that only `regex` can run, as format 1 stored them, with the splits that its code gave."""

import warnings

import pytest

from hf_tokenizers_ext.runtime.steps.patterns.rule import automaton_of
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS, upgraded_split
from tests.kernels.splitting import our_pre_tokens, split_on, stock_pre_tokens

TEXT = "(a(b)) cut ct 12345 Straße らーめん aa\nab"
SPLITS = {
    r"\((?:[^()]|(?R))*\)|(?>\d{1,2})": "(a(b))| cut ct |12|34|5| Straße らーめん aa\nab",
    r"(?:cat){e<=1}": "(a(b)) |cut| |ct| 12345 Straße らーめん aa\nab",
    r"(?:cat){1i+1d<=1}": "(a(b)) cut |ct| 12345 Straße らーめん aa\nab",
    r"(?V1i)strasse|\d": "(a(b)) cut ct |1|2|3|4|5| |Straße| らーめん aa\nab",
    r"(?V1)\d*|[a-z]+": "(|a|(|b|)|)| |cut| |ct| |12345| |S|tra|ß|e| |ら|ー|め|ん| |aa|\n|ab",
    r"\p{Script_Extensions=Hiragana}+|\h+": "(|a|(|b|)) |c|ut |c|t |12345| Str|a|ß|e| |らーめん| |aa|\n|ab",
    r"(?r)\d{1,3}": "(a(b)) cut ct |12|345| Straße らーめん aa\nab",
    r"(?m)(a.(?1)?)|.\z": "(|a(|b)) cut ct 12345 Str|aß|e らーめん |aa|\n|ab",
    r"(?f)(?i)ss|[\h(?m)]": "(|a|(|b|)|)| |cut| |ct| |12345| |Stra|ß|e| |らーめん| |aa\nab",
    r"(?<x>[a-c])\g<x>": "(a(b)) cut ct 12345 Straße らーめん |aa|\nab",
    r"[[:posix_digit:]]": "(a(b)) cut ct |1|2|3|4|5| Straße らーめん aa\nab",
}


def read_as_format_1(pattern):
    return PRE_TOKENIZERS.read(upgraded_split(split_on(pattern)))


@pytest.mark.parametrize("stored", SPLITS)
def test_it_splits_as_it_did_before_and_after_a_save_with_one_warning(stored):
    automaton_of.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        steps = read_as_format_1(stored)
        saved = PRE_TOKENIZERS.write(steps)
        assert PRE_TOKENIZERS.read(saved) == steps
        assert our_pre_tokens(steps, [TEXT]) == SPLITS[stored].split("|")
    assert ["runs on `regex`" in str(each.message) for each in caught] == [True]
    with pytest.raises(Exception, match="Oniguruma"):  # The stock backend must not give other ids in silence.
        stock_pre_tokens(saved, [TEXT])


def test_what_format_1_refused_is_still_refused():
    with pytest.raises(ValueError, match="not a regular expression"):
        read_as_format_1("(a")
