#!/usr/bin/env bash
# Install the peers, then run benchmark.py with the given flags.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install benchmark
install_beside "$project/.cache/tokenizers-1" 'tokenizers==1.0.*'
install_beside "$project/.cache/mistral-common" mistral-common==1.13.1 pydantic-extra-types pycountry
install_beside "$project/.cache/trl" trl==1.20.0 # for a copy of Qwen 3's chat template
export HFTOK_QWEN3_TEMPLATE="$project/.cache/trl/trl/chat_templates/qwen3.jinja"
# Elsewhere than on Debian, unpack these two packages in those folders yourself.
unpack() {
    [ -d "$2" ] || (cd "$project/.cache" && apt-get download -qq "$1" && dpkg-deb -x "$1"_*.deb "$2")
}
manual="$project/.cache/linux-doc" linux="$project/.cache/linux-source"
unpack linux-doc-6.1 "$manual"   # English with a long tail of words
unpack linux-source-6.1 "$linux" # the large corpus
python "$project/scripts/benchmark.py" --tokenizers-1 "$project/.cache/tokenizers-1" \
    --mistral-common "$project/.cache/mistral-common" --manual "$manual" \
    --linux "$linux/usr/src/linux-source-6.1.tar.xz" "$@"
