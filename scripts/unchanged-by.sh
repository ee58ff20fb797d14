#!/bin/sh
# Runs a command, and fails if it changes, adds or removes a file that git does not ignore.
set -eu
cd "$(dirname "$0")/.."

# An index of its own leaves the developer's staged changes alone.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
snapshot() { GIT_INDEX_FILE=$scratch/index git add --all && GIT_INDEX_FILE=$scratch/index git write-tree; }

before=$(snapshot)
"$@"
after=$(snapshot)
if [ "$before" != "$after" ]; then
  git --no-pager diff --stat "$before" "$after" >&2
  echo "These files were stale. They are now current: commit them." >&2
  exit 1
fi
