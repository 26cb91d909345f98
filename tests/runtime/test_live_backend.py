"""What is done to `backend_tokenizer` takes effect, with the backend's own encoding as the oracle."""

import copy
import gc
import pickle
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from datasets.fingerprint import Hasher
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import PipelineTokenizer, load, speed_up
from hf_tokenizers_ext.runtime.api import backend_changes, live
from tests.runtime.tiny_tokenizers import BPE_ROLES, KINDS, bpe_backend, tiny, wordpiece_backend

TEXT = "The Quick  brown 12 dog is over"


def template():
    return processors.TemplateProcessing(single="$A x x", special_tokens=[("x", 1)])


def without_merges(backend):
    backend.model = models.BPE(backend.get_vocab(with_added_tokens=False), [])


CHANGES = {
    "normalizer": lambda backend: setattr(backend, "normalizer", normalizers.Lowercase()),
    "template": lambda backend: setattr(backend, "post_processor", template()),
    "new token": lambda backend: backend.add_tokens(["Quick"]),
    "known token": lambda backend: backend.add_special_tokens(["o"]),
    "unbound new token": lambda backend: Tokenizer.add_tokens(backend, ["Quick"]),
    "unbound known token": lambda backend: Tokenizer.add_special_tokens(backend, ["o"]),
    "in place": lambda backend: setattr(backend.pre_tokenizer, "add_prefix_space", True),
    "characters": lambda backend: setattr(backend, "pre_tokenizer", pre_tokenizers.BertPreTokenizer()),
    "model": without_merges,
}


@pytest.mark.parametrize("kind", KINDS)
def test_both_bases_and_no_backend_until_it_is_asked_for(kind, tmp_path):
    tiny(kind).save_pretrained(tmp_path)
    tokenizer = type(tiny(kind)).from_pretrained(tmp_path)
    assert isinstance(tokenizer, PreTrainedTokenizer) and isinstance(tokenizer, PreTrainedTokenizerFast)
    tokenizer.add_tokens(["new"])
    tokenizer.batch_decode(tokenizer([TEXT, "a"], padding=True).input_ids)
    assert tokenizer._live.backend is None
    assert tokenizer._tokenizer is tokenizer.backend_tokenizer


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_sped_up", [False, True])
def test_a_change_to_a_held_backend_is_obeyed_copied_and_saved(change, is_sped_up, tmp_path):
    stock = PreTrainedTokenizerFast(tokenizer_object=bpe_backend(), **BPE_ROLES)
    tokenizer = speed_up(stock) if is_sped_up else tiny("bpe")
    backend = tokenizer.backend_tokenizer
    before, fingerprint = tokenizer.encode(TEXT), Hasher.hash(tokenizer)
    CHANGES[change](backend)
    expected = backend.encode(TEXT).ids
    assert Hasher.hash(tokenizer) != fingerprint
    assert tokenizer.encode(TEXT) == tokenizer([TEXT] * 2).input_ids[0] == expected != before
    assert tokenizer.encode_flat([TEXT], add_special_tokens=True)[0].tolist() == expected
    for twin in copy.copy(tokenizer), copy.deepcopy(tokenizer), pickle.loads(pickle.dumps(tokenizer)):
        assert twin.encode(TEXT) == expected
    if not is_sped_up:
        tokenizer.save_pretrained(tmp_path)
        assert type(tokenizer).from_pretrained(tmp_path).encode(TEXT) == expected


@pytest.mark.parametrize(
    "change", [pytest.param("normalizer", marks=pytest.mark.kernels_only), "template", "new token"]
)
def test_plamo_keeps_its_rule_and_saves_what_was_assigned(change, tmp_path):
    tokenizer = tiny("unigram")
    before, table = tokenizer.encode(TEXT), tokenizer.pipeline.model
    CHANGES[change](tokenizer.backend_tokenizer)
    ids = tokenizer.encode(TEXT)
    assert ids == tokenizer.backend_tokenizer.encode(TEXT).ids != before
    assert tokenizer.pipeline.model is table
    assert tokenizer.decode(ids, skip_special_tokens=True).lower() == TEXT.lower()
    tokenizer.save_pretrained(tmp_path)
    assert load(tmp_path).encode(TEXT) == ids


def test_held_components_and_decoders_are_followed():
    tokenizer = tiny("wordpiece")
    normalizer, model = tokenizer.backend_tokenizer.normalizer, tokenizer.backend_tokenizer.model
    assert tokenizer.tokenize("The quick") == ["the", "quick"]
    model.max_input_chars_per_word = 3
    assert tokenizer.tokenize("The quick") == ["the", "[UNK]"]
    normalizer.lowercase = False
    assert tokenizer.tokenize("The") == ["T", "##h", "##e"]
    ids = tokenizer.encode("The", add_special_tokens=False)
    tokenizer.backend_tokenizer.decoder = decoders.Fuse()
    assert tokenizer.decode(ids) == "T##h##e"


@pytest.mark.parametrize("kind", KINDS)
def test_a_held_backend_follows_the_tokenizer(kind):
    tokenizer = tiny(kind)
    backend = tokenizer.backend_tokenizer
    tokenizer.add_tokens(["Quick  brown"])
    tokenizer.add_bos_token, tokenizer.add_eos_token = False, True
    assert backend.encode(TEXT).ids == tokenizer.encode(TEXT)
    assert len(tokenizer) - 1 in tokenizer.encode(TEXT)


def test_a_call_overrides_the_backends_truncation_as_in_the_stock_class():
    for tokenizer in tiny("wordpiece"), PreTrainedTokenizerFast(tokenizer_object=wordpiece_backend()):
        whole = tokenizer.encode(TEXT)
        tokenizer.backend_tokenizer.enable_truncation(4)
        assert tokenizer.encode(TEXT) == whole


def test_python_components_are_refused_until_they_are_gone():
    tokenizer = tiny("bpe")
    ids = tokenizer.encode(TEXT)
    tokenizer.backend_tokenizer.normalizer = normalizers.Normalizer.custom(object())
    for _ in range(2):
        with pytest.raises(ValueError, match="Python code"):
            tokenizer(TEXT)
    tokenizer.backend_tokenizer.normalizer = None
    assert tokenizer.encode(TEXT) == ids


def test_a_model_that_the_class_could_not_reload_is_not_saved(tmp_path):
    named, general = tiny("wordpiece"), PipelineTokenizer(tokenizer_object=wordpiece_backend())
    for tokenizer in named, general:
        tokenizer.backend_tokenizer.model = models.WordLevel(tokenizer.get_vocab(), "[UNK]")
    general.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="WordPieceTokenizer cannot use"):
        named.save_pretrained(tmp_path)


def test_threads_get_one_backend_and_all_see_a_change():
    tokenizer = tiny("bpe")
    with ThreadPoolExecutor(4) as pool:
        (backend,) = set(pool.map(lambda _: tokenizer.backend_tokenizer, range(8)))
        backend.normalizer = normalizers.Lowercase()
        assert list(pool.map(tokenizer.encode, [TEXT] * 8)) == [backend.encode(TEXT).ids] * 8


def test_a_backend_outlives_its_tokenizer_and_does_not_keep_it():
    tokenizer = tiny("bpe")
    backend, follower = tokenizer.backend_tokenizer, weakref.ref(tokenizer._live)
    del tokenizer
    gc.collect()
    assert follower() is None
    assert isinstance(backend, Tokenizer) and backend.add_tokens(["Quick"]) == 1


def test_a_template_with_an_id_outside_the_vocabulary_is_not_saved(tmp_path):
    tokenizer = tiny("bpe")
    template = processors.TemplateProcessing(single="$A X", special_tokens=[("X", 50300)])
    tokenizer.backend_tokenizer.post_processor = template
    with pytest.raises(ValueError, match="50300"):
        tokenizer.save_pretrained(tmp_path)


@pytest.mark.parametrize("change", ["model", "unbound known token", "in place"])
def test_changes_are_noticed_where_they_leave_no_mark(change, monkeypatch):
    for module in backend_changes, live:
        monkeypatch.setattr(module, "change_marks", lambda: None)
    tokenizer = tiny("bpe")
    before = tokenizer.encode(TEXT)
    CHANGES[change](tokenizer.backend_tokenizer)
    assert tokenizer.encode(TEXT) == tokenizer.backend_tokenizer.encode(TEXT).ids != before


def test_every_method_of_the_library_that_changes_something_is_known():
    """A new version with another way to change a backend must fail here."""
    reading = re.compile(
        r"(async_)?(encode|decode)|get_|from_|to_str|save|.*_to_(id|token)|num_special|(post_)?process|normalize|"
        r"pre_tokenize|tokenize|custom|alphabet|read_file|(enable|no)_(padding|truncation)|_(clear|resize)_cache"
    )
    kinds = [
        Tokenizer,
        *(kind for base in backend_changes._COMPONENTS.values() for kind in (base, *base.__subclasses__())),
    ]
    methods = {
        name for kind in kinds for name in vars(kind) if callable(getattr(kind, name)) and name[:2] != "__"
    }
    assert {name for name in methods if not reading.match(name)} == backend_changes._METHODS.keys() - {
        "__setstate__"
    }


def test_a_member_of_a_sequence_may_be_replaced_or_changed():
    tokenizer = tiny("bpe")
    backend = tokenizer.backend_tokenizer
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Prepend("a")])
    found = [tokenizer.encode(TEXT)]
    for change in (
        lambda steps: steps.__setitem__(0, normalizers.Lowercase()),
        lambda steps: setattr(steps[1], "prepend", "b"),
    ):
        change(backend.normalizer)
        found.append(tokenizer.encode(TEXT))
        assert found[-1] == backend.encode(TEXT).ids != found[-2]


def test_a_change_that_is_taken_back_finds_its_engine_again():
    tokenizer = tiny("bpe")
    backend, engine = tokenizer.backend_tokenizer, tokenizer._codec().engine
    backend.post_processor = template()
    assert tokenizer._codec().engine is engine
    backend.normalizer = normalizers.Lowercase()
    assert tokenizer._codec().engine is not engine and tokenizer._codec().model is tokenizer.pipeline.model
    backend.normalizer = None
    assert tokenizer._codec().engine is engine


def test_the_class_decides_what_model_is_and_other_steps_stay():
    bpe, wordpiece = tiny("bpe"), tiny("wordpiece")
    bpe.backend_tokenizer.normalizer = normalizers.Lowercase()
    whole = bpe.with_model(replace(bpe.model, pattern=r"\S+|\s+"))
    assert whole.encode(TEXT) == whole.encode(TEXT.lower()) != bpe.encode(TEXT)
    assert bpe.with_model(replace(bpe.model, normalizer=None)).encode(TEXT) == tiny("bpe").encode(TEXT)

    backend = wordpiece.backend_tokenizer
    backend.normalizer = normalizers.Sequence([normalizers.Replace("cat", "dog"), backend.normalizer])
    cased = wordpiece.with_model(replace(wordpiece.model, lowercase=False))
    assert cased.tokenize("T cat") == ["T", "dog"]

    general = PipelineTokenizer(tokenizer_object=bpe_backend())
    assert general.model is general.pipeline.model
