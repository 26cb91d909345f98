"""Loading, copying and saving a model so that no stored weight changes, and letting it write."""

import json
from contextlib import suppress
from copy import deepcopy
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from ...analysis.likelihood import context_of, plain_ids, start_id
from ...destination import STAGING_PREFIX
from ...formats.opening.model_classes import auto_tokenizer
from ...runtime.folder.files import CONFIG_FILE, place_of

CONTINUED_TOKENS = 32
_MODEL_CONFIG = "config.json"
_AWKWARD_TEXT = "It'S 1234567, or (so).\n\n  cafe\u0301"
_FLOATS = {"F16": torch.float16, "BF16": torch.bfloat16, "F32": torch.float32, "F64": torch.float64}


def load_model(name: str) -> PreTrainedModel:
    """A folder or a Hub id, with each weight in the type that it is stored in. No code of a folder is run."""
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    # AutoModelForCausalLM would take the decoder out of BART, or put a random head on a classifier.
    kind = getattr(transformers, (config.architectures or ["AutoModelForCausalLM"])[0], None)
    if kind is None:
        raise ValueError(f"transformers has no {config.architectures[0]}; load it and pass it to `adapt`")
    stored = _stored_types(name)
    types = set(stored.values())
    # The config may name another type than the weights have, and loading in that one would round them.
    dtype = torch.float32 if len(types) > 1 else next(iter(types), "auto")
    model, loading = kind.from_pretrained(name, dtype=dtype, output_loading_info=True)
    if missing := loading["missing_keys"]:
        raise ValueError(f"{name} is not a whole {type(model).__name__}: it lacks {min(missing)}")
    for key, weight in model.state_dict(keep_vars=True).items():
        own = stored.get(key) or stored.get(key.removeprefix(f"{model.base_model_prefix}."))
        weight.data = weight.data.to(own or weight.dtype)
    return model


def _stored_types(name: str) -> dict[str, torch.dtype]:
    """The type of each floating-point tensor in a model's safetensors files, if it has such files."""

    def find(file: str) -> str | None:
        if Path(name).is_dir():
            return str(path) if (path := Path(name, file)).exists() else None
        with suppress(EntryNotFoundError):
            return hf_hub_download(name, file)
        return None

    paths = [find("model.safetensors")]
    if not paths[0] and (index := find("model.safetensors.index.json")):
        paths = [find(shard) for shard in set(json.loads(Path(index).read_bytes())["weight_map"].values())]
    types: dict[str, str] = {}
    for path in filter(None, paths):
        try:
            with safe_open(path, "pt") as file:
                types |= {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ValueError(f"{path} is damaged: {error}") from None
    return {key: _FLOATS[kind] for key, kind in types.items() if kind in _FLOATS}


def working_copy(model: PreTrainedModel) -> PreTrainedModel:
    """A frozen copy on the GPU, if there is one. It shares each tensor that needs no moving or converting.

    It computes in float32, because most CPUs are slow in 16 bits and gradients vanish in float16. Only a GPU
    keeps bfloat16.
    """
    is_placed = model.device.type != "cpu"
    has_gpu = torch.cuda.is_available()
    keeps_bfloat16 = (is_placed or has_gpu) and all(
        each.dtype == torch.bfloat16 for each in model.parameters()
    )
    copies = {}
    for tensor in chain(model.parameters(), model.buffers()):
        moved = tensor.detach().to("cuda" if has_gpu and not is_placed else tensor.device)
        if moved.is_floating_point() and not keeps_bfloat16:
            moved = moved.float()
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        copies[id(tensor)] = torch.nn.Parameter(moved, requires_grad=False) if is_parameter else moved
    return deepcopy(model, copies).eval()


def continuation(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompt: str) -> str:
    """The likeliest token after `prompt`, again and again, whatever the model's settings for sampling are."""
    half = context_of(model) // 2
    ids = [start_id(tokenizer), *plain_ids(tokenizer, prompt)[-half:]]
    row = torch.tensor([ids], device=model.device)
    end = tokenizer.eos_token_id
    model.generation_config = GenerationConfig(eos_token_id=end, pad_token_id=end)
    written = model.generate(
        input_ids=row, attention_mask=torch.ones_like(row), max_new_tokens=min(CONTINUED_TOKENS, half - 1)
    )
    # Decoded by themselves, the new tokens might lose their first space.
    return tokenizer.decode(written[0].tolist()).removeprefix(tokenizer.decode(ids))


def require_same_ids_on_loading(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, text: str
) -> None:
    """Beside some models, such as Qwen 2, transformers 5 splits text as that model's own tokenizer does."""
    with TemporaryDirectory() as folder:
        model.config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        if "auto_map" in json.loads(Path(folder, CONFIG_FILE).read_bytes()):
            return  # A folder with code keeps the class that it names.
        loaded = auto_tokenizer(folder)
    if plain_ids(loaded, text + _AWKWARD_TEXT) != plain_ids(tokenizer, text + _AWKWARD_TEXT):
        raise ValueError(
            f"beside this model, AutoTokenizer would load the new tokenizer as {type(loaded).__name__}, with "
            "other ids; pass the folder that `hftok import` makes of it, or the result of `load`"
        )


def save_folder(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, card: str, out: Path) -> None:
    """Replace the model, tokenizer and card in `out`, once all new files are whole. Other files stay."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out if out.exists() else out.parent, prefix=STAGING_PREFIX) as staging:
        model.save_pretrained(staging)
        tokenizer.save_pretrained(staging)
        Path(staging, "README.md").write_text(card, encoding="utf-8")

        # The config goes first and comes back last, so a folder that is half replaced does not load.
        place = place_of(out)
        weights = place.matching("model.safetensors*", "model-*-of-*.safetensors", "pytorch_model*.bin*")
        for name in _MODEL_CONFIG, *weights, *place.outdated({}):
            (out / name).unlink(missing_ok=True)
        for path in sorted(Path(staging).rglob("*"), key=lambda path: path.name == _MODEL_CONFIG):
            if path.is_file():
                (target := out / path.relative_to(staging)).parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
