#!/usr/bin/env bash
# Train, save, reload through AutoTokenizer, encode, and compare the speed with the stock backend.
# Usage: scripts/demo.sh [RECIPE [FLAGS OF hftok train]...]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install
python "$project/scripts/demo.py" "$@"
