#!/usr/bin/env bash
# Regenerates the Python code of schema/spanfold/v1/profile.proto, and of each .proto in the package. Needs uv.
# The compiler is pinned to the oldest protobuf runtime that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT
protoc() {
    uv run --quiet --no-project --isolated --python 3.11 --with grpcio-tools==1.71.0 python -m grpc_tools.protoc "$@"
}
protoc -Ischema --python_out="$out" --pyi_out="$out" spanfold/v1/profile.proto
cp "$out"/spanfold/v1/profile_pb2.py{,i} converters/spanfold/model/
find converters -name '*.proto' | while read -r file; do
    protoc -Iconverters --python_out=converters --pyi_out=converters "$file"
done
