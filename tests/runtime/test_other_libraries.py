"""Our classes, loaded as remote code, in the libraries that ask for the stock class."""

import copy
import pickle
import re
import shutil

import pytest
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import PipelineTokenizer, RegexBPETokenizer, TrainingConfig, load, train
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import BPE_ROLES, KINDS, LINES, bpe_backend, tiny, wordpiece_backend
from tests.speeding.parity import as_vllm_caches

PATTERN = "(日本語|カス){2}[0-2]"


def library(name):
    return pytest.importorskip(name, reason=f"needs {name}, which the test extra has on Python 3.11 only")


def cased(kind):
    if kind == "pipeline":
        return PipelineTokenizer(tokenizer_object=bpe_backend(), **BPE_ROLES)
    if kind == "wordpiece":
        return tiny(kind, do_lower_case=False, eos_token="[SEP]")
    return tiny(kind)


@pytest.fixture(scope="module", params=[*KINDS, "pipeline"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    cased(request.param).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def remote(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    assert type(tokenizer).__module__.startswith("transformers_modules.")
    return tokenizer


def constrained_text(tokenizer, processor, torch):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    ends = {"bos_token_id": 0, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_layer=1, n_head=1, n_embd=8, **ends))
    ids = model.eval().generate(torch.tensor([[7]]), logits_processor=[processor], max_new_tokens=30)[0, 1:]
    assert ids[-1] == tokenizer.eos_token_id
    text = tokenizer.decode(ids, skip_special_tokens=True)
    return text.replace(" ", "") if "WordPiece" in type(tokenizer).__name__ else text


def test_xgrammar_constrains_generation(remote, torch):
    xgrammar = library("xgrammar")
    from xgrammar.contrib.hf import LogitsProcessor

    grammar = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(remote)).compile_regex(PATTERN)
    assert re.fullmatch(PATTERN, constrained_text(remote, LogitsProcessor(grammar), torch))


def test_llguidance_constrains_generation(remote, torch):
    llguidance = library("llguidance")
    from llguidance.hf import from_tokenizer

    if "WordPiece" in type(remote).__name__:  # it has no way to tell such a token's bytes
        for tokenizer in remote, PreTrainedTokenizerFast(tokenizer_object=wordpiece_backend()):
            with pytest.raises(ValueError, match="can't determine decoder type"):
                from_tokenizer(tokenizer)
        return
    matcher = llguidance.LLMatcher(from_tokenizer(remote), llguidance.LLMatcher.grammar_from_regex(PATTERN))

    def mask(ids, scores):
        assert ids.shape[1] == 1 or matcher.consume_token(int(ids[0, -1]))
        return scores.masked_fill(torch.tensor(list(matcher.compute_logit_bias())) == 0, -torch.inf)

    assert re.fullmatch(PATTERN, constrained_text(remote, mask, torch))


def test_sentence_transformers_obeys_do_lower_case(folder, tmp_path, torch):
    library("sentence_transformers")
    from sentence_transformers.base.modules import Transformer
    from transformers import BertConfig, BertModel

    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=600, **sizes)).save_pretrained(tmp_path)
    module = Transformer(str(tmp_path), do_lower_case=True, processor_kwargs={"trust_remote_code": True})
    assert hasattr(module.tokenizer, "encode_flat")
    original = load(folder)
    expected = original.encode("the dog")
    assert module.preprocess(["The Dog"])["input_ids"].tolist() == [expected] != [original.encode("The Dog")]


def test_vllms_sequence_gives_the_stock_text(remote):
    tokenizer = copy.deepcopy(pickle.loads(pickle.dumps(as_vllm_caches(remote))))
    assert isinstance(tokenizer, PreTrainedTokenizerFast) and type(tokenizer).__name__ == "Cached"
    ids, stream = tokenizer.encode("The café 日本語 🙂."), DecodeStream(skip_special_tokens=True)
    text = "".join(stream.step(tokenizer._tokenizer, id_) or "" for id_ in ids)
    assert text == remote.decode(ids, skip_special_tokens=True)
    if "WordPiece" in type(remote).__name__:
        assert text == wordpiece_backend(lowercase=False).decode(ids)
    else:
        assert text == "The café 日本語 🙂."


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece"])
def test_a_trained_special_token_without_a_role_is_listed(algorithm, tmp_path):
    specials = ["</s>", "<end>"] if algorithm == "bpe" else ["[UNK]", "<end>"]
    config = TrainingConfig(
        algorithm=algorithm, vocab_size=280 if algorithm == "bpe" else 150, special_tokens=specials
    )
    train(config, LINES).save_pretrained(tmp_path)
    for tokenizer in load(tmp_path), AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False):
        assert sorted(tokenizer.all_special_tokens) == sorted(specials)


def test_what_the_stock_class_saved_again_still_loads_by_the_remedies(tmp_path):
    for name, remote_code in ("with code", True), ("without", False):
        tiny("bpe").save_pretrained(tmp_path / name, remote_code=remote_code)
        stock = AutoTokenizer.from_pretrained(tmp_path / name, trust_remote_code=False)
        stock.save_pretrained(tmp_path / f"{name} again")
    expected = tiny("bpe").encode(LINES[0])
    assert RegexBPETokenizer.from_pretrained(tmp_path / "with code again").encode(LINES[0]) == expected
    trusted = AutoTokenizer.from_pretrained(tmp_path / "without again", trust_remote_code=True)
    assert trusted.encode(LINES[0]) == expected


def test_a_pickle_of_remote_code_loads_on_the_package_where_the_module_cache_is_empty(tmp_path):
    tiny("bpe").save_pretrained(tmp_path / "saved")
    remote = AutoTokenizer.from_pretrained(tmp_path / "saved", trust_remote_code=True)
    (tmp_path / "pickled").write_bytes(pickle.dumps(remote))
    code = """
        import pickle
        tokenizer = pickle.load(open("pickled", "rb"))
        report([type(tokenizer).__module__, pickle.loads(pickle.dumps(tokenizer)).encode("the dog")])
    """
    assert run_fresh(code, tmp_path, keep_package=True) == [
        RegexBPETokenizer.__module__,
        remote.encode("the dog"),
    ]
