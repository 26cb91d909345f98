"""The name under which Megatron and nanotron, which call `AutoTokenizer`, find the shards' tokenizer."""

import io
import os

from huggingface_hub import try_to_load_from_cache

from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.files import Place, plan_changes
from ...runtime.jit.collector import paused_collector
from .folder import ShardFolder
from .formats import datatrove
from .manifest import Options, Shard, ShardFile, TokenizerIdentity, TrainerTokenizer

NAME_A_TOKENIZER = ("megatron", "datatrove")


@paused_collector()
def for_trainer(
    tokenizer: PipelineTokenizer, identity: TokenizerIdentity
) -> tuple[TrainerTokenizer, dict[str, bytes]]:
    """The Hub id if that loads this very tokenizer, or else the name and the files of a copy.

    The copy's name is relative, so that the shards name no local folder. It holds the tokenizer's digest,
    so that in the wrong working directory it loads nothing, and not another tokenizer.
    """
    if _is_on_the_hub(tokenizer):
        return TrainerTokenizer(name=tokenizer.name_or_path, needs_code=False), {}
    try:
        contents = tokenizer._contents(remote_code=False)
    except ValueError:
        contents = tokenizer._contents(remote_code=True)
    # A card or a recipe can name the folders of the training text, so the copy has no attachments.
    saved = plan_changes(contents._replace(attachments={}), Place((), lambda _: None)).writes
    name = f"tokenizer-{identity.sha256[:12]}"
    files = {f"{name}/{file}": content for file, content in saved.items()}
    return TrainerTokenizer(name=f"./{name}", needs_code=any(file.endswith(".py") for file in files)), files


def _is_on_the_hub(tokenizer: PipelineTokenizer) -> bool:
    """Whether its name loads an equal tokenizer from the Hub's cache. The name is never sent to the Hub."""
    name = tokenizer.name_or_path
    if not name or os.path.exists(name):
        return False
    from transformers import AutoTokenizer  # It takes seconds to import.

    try:
        # The Hub's client can go online even under `local_files_only`, so an uncached name stops here.
        cached = (try_to_load_from_cache(name, file) for file in ("tokenizer_config.json", "config.json"))
        if not any(isinstance(path, str) for path in cached):
            return False
        stock = AutoTokenizer.from_pretrained(name, local_files_only=True, trust_remote_code=False)
        tables = PipelineTokenizer(tokenizer_object=stock.backend_tokenizer).to_tokenizer_json()
    except Exception:  # Whatever fails here would fail in the trainer, and transformers raises many kinds.
        return False
    return (
        stock.special_tokens_map == tokenizer.special_tokens_map and tables == tokenizer.to_tokenizer_json()
    )


def naming_the_tokenizer(shard: Shard, options: Options, folder: ShardFolder) -> Shard:
    """Update the name in a datatrove shard's metadata, because nanotron wants one name in all shards."""
    if not shard.files:
        return shard
    *others, written = shard.files
    content = datatrove.metadata(shard.counts.tokens, options)
    wanted = ShardFile.of(written.name, io.BytesIO(content))
    if wanted != written:
        folder.write(wanted.name, content)
    return shard.model_copy(update={"files": [*others, wanted]})
