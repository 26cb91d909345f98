# The other scripts source this file.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Without .pyc files, every new process would compile this package and the saved code again.
unset PYTHONDONTWRITEBYTECODE

# `install EXTRAS` puts the project into .venv, and .venv on the PATH.
install() {
    if [ ! -x "$project/.venv/bin/pip" ]; then
        "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; set PYTHON")'
        "${PYTHON:-python3}" -m venv "$project/.venv"
    fi
    export PATH="$project/.venv/bin:$PATH"
    echo "Installing into .venv" >&2
    # Most modules are never imported, and compiling them all would take minutes.
    pip install --quiet --no-compile --editable "$project${1:+[$1]}"
}

# `install_beside FOLDER REQUIREMENT...` keeps versions that clash with those in .venv in a folder of their own.
install_beside() {
    if [ ! -d "$1" ]; then
        pip install --quiet --no-compile --no-deps --upgrade --target "$1.partial" "${@:2}"
        mv "$1.partial" "$1"
    fi
}
