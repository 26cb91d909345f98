#!/usr/bin/env bash
# Install all that the tests need, then lint, check types, build the manual and test.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
[ -z "${HFTOK_TEST_DATA:-}" ] || HFTOK_TEST_DATA=$(cd "$HFTOK_TEST_DATA" && pwd)
cd "$project"
install test,docs

# The tests also load saved folders under an older transformers and a later tokenizers.
export HFTOK_TRANSFORMERS_4="$project/.cache/transformers-4"
install_beside "$HFTOK_TRANSFORMERS_4" transformers==4.57.6 'huggingface_hub<1' 'tokenizers==0.22.*'
export HFTOK_TOKENIZERS_1="$project/.cache/tokenizers-1"
install_beside "$HFTOK_TOKENIZERS_1" 'tokenizers==1.0.*'

# In .venv, mistral-common would hold numpy at an older version.
export HFTOK_MISTRAL_COMMON="$project/.cache/mistral-common"
install_beside "$HFTOK_MISTRAL_COMMON" mistral-common==1.13.1 pydantic-extra-types pycountry

# The trainers' full requirements are large. Their readers of shards, and TRL's trainer, run on what .venv has.
export HFTOK_TRAINERS="$project/.cache/trainers"
install_beside "$HFTOK_TRAINERS" megatron-core==0.16.1 datatrove==0.10.1 trl==1.20.0 humanize loguru

# transformers ships its tokenizer test suite in the sdist only.
version=$(python -c 'from importlib.metadata import version; print(version("transformers"))')
export HFTOK_TRANSFORMERS_SDIST="$project/.cache/transformers-$version"
if [ ! -d "$HFTOK_TRANSFORMERS_SDIST" ]; then
    pip download --quiet --no-deps --no-binary transformers --dest .cache "transformers==$version"
    tar -xzf "$HFTOK_TRANSFORMERS_SDIST.tar.gz" -C .cache "transformers-$version/tests"
fi

ruff check .
ruff format --check .
mypy
mkdocs build --strict
# Kernels check no bounds and use the CPU's own instructions, so their tests also run the other way round.
NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic pytest --numprocesses auto --maxprocesses 4 -m "not slow" tests/kernels
pytest --numprocesses auto --maxprocesses 4 --dist loadfile
# The stand-in must give the kernels' results, so the tests that state results run on it too.
pytest --numprocesses auto --maxprocesses 4 --dist loadfile --engine stand-in -m "not slow" \
    tests/kernels/test_{added_tokens,bpe,decoders,normalizer_chains,pipelines,post_processors,unigram,wordpiece,superwords}.py \
    tests/runtime/test_{stock_parity,calls,decoding,adding_tokens,with_model,tokenization_aho_corasick,tokenizer_json,live_backend,chat_and_generation}.py \
    tests/runtime/test_budgets.py
