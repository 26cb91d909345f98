"""Loading, copying and saving a model so that no stored weight changes, and letting it write."""

import json
import os
import shutil
from contextlib import ExitStack, suppress
from copy import deepcopy
from functools import partial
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
# These files of the original belong with the adapted model too, but `save_pretrained` does not write them.
_COMPANIONS = (
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
    *("LICENSE", "LICENSE.md", "LICENSE.txt", "NOTICE"),
)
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


def _find(name: str, file: str) -> str | None:
    """The local path of a file of a folder or of a Hub repository, if it has that file."""
    if Path(name).is_dir():
        return str(path) if (path := Path(name, file)).exists() else None
    with suppress(EntryNotFoundError):
        return hf_hub_download(name, file)
    return None


def _stored_types(name: str) -> dict[str, torch.dtype]:
    """The type of each floating-point tensor in a model's safetensors files, if it has such files."""
    find = partial(_find, name)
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
        _save_model(model, new := Path(staging, "new"))
        tokenizer.save_pretrained(new)
        (new / "README.md").write_text(card, encoding="utf-8")
        for path in _companions_of(model.name_or_path):
            shutil.copyfile(path, new / Path(path).name)
        _exchange(new, out, Path(staging, "old"))


def _companions_of(name: str) -> list[str]:
    """The paths of the license and of the processor's settings in a model's folder or Hub repository."""
    # A model in memory may come from nowhere, or from a folder that is gone.
    with suppress(OSError, ValueError):
        return [path for file in _COMPANIONS if name and (path := _find(name, file))]
    return []


def _save_model(model: PreTrainedModel, folder: Path) -> None:
    if type(model).__module__.startswith("transformers."):
        vars(model.config).pop("auto_map", None)  # The code that it names was not run, and is not saved.
    # Many published models have a temperature without sampling, which transformers loads but will not save.
    settings, model.generation_config = model.generation_config, GenerationConfig()
    try:
        model.save_pretrained(folder)
    finally:
        model.generation_config = settings
    settings.to_json_file(folder / "generation_config.json")


def _exchange(new: Path, out: Path, aside: Path) -> None:
    """Move the files of `new` into `out`. An interruption brings back the files that were there."""
    place = place_of(out)
    weights = place.matching("model.safetensors*", "model-*-of-*.safetensors", "pytorch_model*.bin*")
    coming = [path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()]
    going = {name for name in (*weights, *place.outdated({}), *coming) if os.path.lexists(out / name)}
    # The config goes first and comes back last, so a folder that is half replaced does not load.
    moves = [(out / name, aside / name) for name in sorted(going, key=_MODEL_CONFIG.__ne__)]
    moves += [(new / name, out / name) for name in sorted(coming, key=_MODEL_CONFIG.__eq__)]
    with ExitStack() as undoing:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undoing.callback(_move_back, source, target)
            source.replace(target)
        undoing.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not os.path.lexists(source):
        target.replace(source)
