"""Training and inference with real torch and tiny models."""

import pytest
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    BertConfig,
    BertForMaskedLM,
    DataCollatorForLanguageModeling,
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_tokenizers_ext import WordPieceTokenizer
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny

pytestmark = pytest.mark.usefixtures("torch")
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def train_and_resume(tokenizer, objective, folder):
    """Two steps, then two more from the checkpoint. Returns the last checkpoint."""
    ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
    whole_word = {"whole_word_mask": True, "mask_replace_prob": 1, "random_replace_prob": 0}
    options = {"causal": {"mlm": False}, "masked": {}, "whole-word": whole_word}[objective]
    collator = DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5, **options)
    rows = [dict(tokenizer(line, return_offsets_mapping=objective == "whole-word")) for line in LINES]
    for steps in (2, 4):
        kind, config = (
            (LlamaForCausalLM, LlamaConfig) if objective == "causal" else (BertForMaskedLM, BertConfig)
        )
        arguments = TrainingArguments(
            folder,
            max_steps=steps,
            save_steps=2,
            use_cpu=True,
            remove_unused_columns=False,
            disable_tqdm=True,
        )
        model = kind(config(vocab_size=len(tokenizer), **SIZES, **ids))
        trainer = Trainer(model, arguments, collator, rows, processing_class=tokenizer)
        result = trainer.train(resume_from_checkpoint=steps == 4)
        assert result.global_step == steps and 0 < result.training_loss < 10
    return folder / "checkpoint-4"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("objective", ["masked", "whole-word"])
def test_masked_training_checkpoints_and_resumes(kind, objective, tmp_path):
    tokenizer = tiny(kind)
    checkpoint = train_and_resume(tokenizer, objective, tmp_path)
    assert type(tokenizer).from_pretrained(checkpoint)(LINES).input_ids == tokenizer(LINES).input_ids


def test_a_causal_checkpoint_generates_in_a_process_without_the_package(tmp_path):
    tokenizers = [tiny(kind, model_input_names=["input_ids", "attention_mask"]) for kind in KINDS]
    checkpoints = [
        str(train_and_resume(each, "causal", tmp_path / type(each).__name__)) for each in tokenizers
    ]
    endings = [", a fox" if kind == "wordpiece" else " and a 🙂 fox" for kind in KINDS]
    code = f"""
        from transformers import pipeline
        found = []
        for checkpoint, ending in zip({checkpoints!r}, {endings!a}):
            generate = pipeline("text-generation", checkpoint, trust_remote_code=True)
            wanted, seen = generate.tokenizer.encode(ending, add_special_tokens=False), []

            def steer(_, ids):  # the model has learned nothing, so its tokens are chosen for it
                seen.append(ids.tolist())
                return [wanted[len(seen) - 1]]

            (result,) = generate("the dog", prefix_allowed_tokens_fn=steer, max_new_tokens=len(wanted))
            found.append([type(generate.tokenizer).__name__, seen[0], result["generated_text"]])
        report(found)
    """
    assert run_fresh(code, tmp_path, keep_torch=True) == [
        [type(tokenizer).__name__, tokenizer.encode("the dog"), "the dog" + ending]
        for tokenizer, ending in zip(tokenizers, endings, strict=True)
    ]


def test_the_ner_pipeline_gives_the_stock_entities_and_spans():
    stock = AutoTokenizer.from_pretrained("dslim/bert-base-NER", model_max_length=16)
    ours = WordPieceTokenizer(
        tokenizer_object=stock.backend_tokenizer, model_max_length=16, **stock.special_tokens_map
    )
    model = AutoModelForTokenClassification.from_pretrained("dslim/bert-base-NER")
    text = "Wolfgang Müller left Düsseldorf for São Paulo, where Siemens and the United Nations work."
    for inputs, options in (
        (text, {"aggregation_strategy": "none"}),
        (text, {"aggregation_strategy": "first", "stride": 6}),
        ([text.split()], {"aggregation_strategy": "simple", "is_split_into_words": True}),
    ):
        result, expected = (
            pipeline("ner", model, tokenizer=each)(inputs, **options) for each in (ours, stock)
        )
        assert result == expected and "PER" in str(result)
