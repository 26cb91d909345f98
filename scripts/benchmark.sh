#!/usr/bin/env bash
# Install the peers, then run benchmark.py with the given flags.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install benchmark
install_beside "$project/.cache/tokenizers-1" 'tokenizers==1.0.*'
install_beside "$project/.cache/mistral-common" mistral-common==1.13.1 pydantic-extra-types pycountry
# An English corpus with a long tail of words. Elsewhere than on Debian, unpack the package there yourself.
manual="$project/.cache/linux-doc"
[ -d "$manual" ] || (cd "$project/.cache" && apt-get download -qq linux-doc-6.1 && dpkg-deb -x linux-doc-6.1_*.deb "$manual")
python "$project/scripts/benchmark.py" --tokenizers-1 "$project/.cache/tokenizers-1" \
    --mistral-common "$project/.cache/mistral-common" --manual "$manual" "$@"
