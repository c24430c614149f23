#!/bin/sh
# Builds a scratch git vault from the notes beside this script, and shows notetree at work in it.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/vault"
cd "$scratch/vault"

# The demo neither reads nor changes your own settings.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_PAGER=cat
export NOTETREE_DATA_DIR="$scratch/data"
unset KNOWTATION_CONFIG MUSE_REPO_ROOT MUSE_PROXY_PATH_PREFIXES NOTETREE_DATABASE_URL

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

git -c init.defaultBranch=main init --quiet
git config user.name Demo
git config user.email demo@example.org
cp "$examples"/vault/before/* .
git add . && git commit --quiet --message "Start the vault"

cp "$examples"/vault/after/* .
show git diff --stat
show notetree diff
git commit --quiet --all --message "Tidy up"

# Two devices edit today's note: one ticks a task, the other adds the next.
git switch --quiet --create phone
cp "$examples"/vault/phone/* .
git commit --quiet --all --message "On the phone"
git switch --quiet main
cp "$examples"/vault/laptop/* .
git commit --quiet --all --message "On the laptop"

show git merge phone || git merge --abort
show notetree git install
show git merge --quiet --no-edit phone
show cat Today.md

show notetree log "Recipes#Sourdough"

python -u "$examples"/bridge_demo.py
show notetree log "Home#Soil"
