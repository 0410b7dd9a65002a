#!/bin/sh
# Runs every fuzzer in turn, since `go test -fuzz` takes one at a time.
#
#   scripts/fuzz.sh 10m
set -eu
duration=${1:?usage: fuzz.sh DURATION}
cd "$(dirname "$0")/.."

grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=': ' read -r file _ name; do
	echo "== $name in $(dirname "$file")"
	# By default each new input is minimized for up to a minute, which can leave no time to fuzz.
	go test -run '^$' -fuzz "^$name\$" -fuzztime "$duration" -fuzzminimizetime 100x "$(dirname "$file")"
done
