#!/usr/bin/env bash
# Fuzzes one parser: run.sh PARSER [SECONDS] [libFuzzer options]
set -euo pipefail
cd "$(dirname "$0")"
export PARSER=$1 SEED_FOLDER=$PWD/corpus/$1 TMPDIR=${TMPDIR:-/dev/shm}
mkdir -p "$SEED_FOLDER"
cp manifest.toml Cargo.toml
[ -e Cargo.lock ] || cp ../../Cargo.lock . # The versions that the server is built with.

# The dictionary: the harness's separator, extreme numbers, and the words that the server's source quotes.
{
    printf '"%s"\n' '\x0a--\x0a' '\xff\xff\xff\xff' '\xff\xff\xff\xff\xff\xff\xff\xff' \
        65535 4294967295 9223372036854775807 18446744073709551615 1e308
    grep -rhoE '"[A-Za-z_-]{2,30}( [A-Z]{2,12}){0,2}"' ../../src/{syntax,sql,cli,server/settings.rs} | sort -u
} >corpus/dictionary

cargo fuzz run --fuzz-dir . --dev --sanitizer none parsers "$SEED_FOLDER" -- \
    -dict=corpus/dictionary -max_total_time="${2:-30}" -timeout=10 -print_final_stats=1 "${@:3}"
