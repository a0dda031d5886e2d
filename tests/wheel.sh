#!/bin/sh
# Installs the wheel, or the requirement given, with the newest libraries that it allows, and runs it
# outside the checkout. Any failure, and anything on stderr, is an error.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3.15}" -m venv venv
if [ $# -eq 0 ]; then
    venv/bin/pip wheel --quiet --no-deps "$root"
    set -- spkver-*.whl
fi
venv/bin/pip install --quiet "$@"

spkver() {
    if ! XDG_CACHE_HOME=$scratch/cache venv/bin/spkver "$@" 2>stderr || [ -s stderr ]; then
        echo "spkver $* failed, or wrote to stderr:" && cat stderr && exit 1
    fi
}

spkver demo out=demo
spkver recognize demo/synthetic-corpus/audio/00000.wav --grammar pairs
calls=$root/../shared/corpora/telephone
if [ -d "$calls" ]; then
    spkver evaluate corpus.root="$calls" protocol.dir="$calls/fold1" out=runs/first
else
    echo "Skipped the telephone calls: ../shared is not here"
fi
