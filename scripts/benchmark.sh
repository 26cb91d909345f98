#!/usr/bin/env bash
# Install the peers, then run benchmark.py with the given flags.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install benchmark
install_beside "$project/.cache/tokenizers-1" 'tokenizers==1.0.*'
install_beside "$project/.cache/mistral-common" mistral-common==1.13.1 pydantic-extra-types pycountry
python "$project/scripts/benchmark.py" --tokenizers-1 "$project/.cache/tokenizers-1" \
    --mistral-common "$project/.cache/mistral-common" "$@"
