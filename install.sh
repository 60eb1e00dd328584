#!/bin/sh
# Install Airwarden into a virtual environment, on the Python of .python-version and with the pins of constraints.txt.
#
#   ./install.sh DIRECTORY [REQUIREMENT...]
#
# A requirement is what `uv pip install` takes: ".[deep]", a wheel or a git URL. The default is this checkout.
# PYTHON names the interpreter, in place of a search.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}

[ $# -gt 0 ] || fail "Usage: $0 DIRECTORY [REQUIREMENT...]"
checkout=$(cd "$(dirname "$0")" && pwd)
version=$(cat "$checkout/.python-version")
environment=$1
shift
[ $# -gt 0 ] || set -- "$checkout"

has_required_version() {
    "$1" -V 2>/dev/null | grep -qF "Python $version."
}

# uv is one of Airwarden's dependencies, so only the first install needs a temporary copy.
if has_required_version "$environment/bin/python" && [ -x "$environment/bin/uv" ]; then
    uv=$environment/bin/uv
elif ! uv=$(command -v uv); then
    bootstrap=$(mktemp -d)
    trap 'rm -rf "$bootstrap"' EXIT
    uv=$bootstrap/bin/uv
    # Outside the checkout, where pyenv's python3 does not depend on .python-version.
    (cd "$bootstrap" && python3 -m venv .) >/dev/null 2>&1 &&
        "$bootstrap/bin/pip" install --quiet --constraint "$checkout/constraints.txt" uv >/dev/null 2>&1 ||
        fail "Cannot get uv with python3 and pip: install uv (https://docs.astral.sh/uv/), then run this again."
fi

if ! has_required_version "$environment/bin/python"; then
    [ -e "$environment/pyvenv.cfg" ] || [ -z "$(ls -A "$environment" 2>/dev/null)" ] ||
        fail "$environment is not a virtual environment and is not empty. Name another directory."
    find_python() {
        "$uv" python find --system --no-project "${PYTHON:-$version}" 2>/dev/null
    }
    if ! python=$(find_python); then
        "$uv" python install --quiet --no-bin "$version" 2>/dev/null && python=$(find_python) || python=false
    fi
    has_required_version "$python" ||
        fail "Airwarden needs Python $version: install it${PYTHON:+ and name it in PYTHON}, then run this again."
    "$uv" venv --quiet --no-project --clear --seed --python "$python" "$environment"
fi

# uv splits a constraints path at spaces, so the pins go through standard input.
"$uv" pip install --quiet --compile-bytecode --python "$environment" --constraint - \
    --reinstall-package airwarden "$@" <"$checkout/constraints.txt"
