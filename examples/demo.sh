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
cp -R "$examples"/vault/before/. .
git add . && git commit --quiet --message "Start the vault"

cp "$examples"/vault/after/* .
show git diff --stat
show notetree diff
git commit --quiet --all --message "Tidy up"

# The phone adds two tasks, one of them with a link. The laptop ticks a task, and renames the
# linked heading. Obsidian changes its own files on both.
git clone --quiet . ../phone
cp -R "$examples"/vault/phone/. ../phone
git -C ../phone -c user.name=Demo -c user.email=demo@example.org commit --quiet -am "On the phone"
git remote add phone ../phone
git config pull.rebase false
cp -R "$examples"/vault/laptop/. .
sed 's/## Flatbread/## Pan bread/' "$examples"/vault/after/Recipes.md >Recipes.md
git commit --quiet --all --message "On the laptop"

show git pull --quiet phone main || git merge --abort
show notetree git install
show git pull --quiet --no-edit phone main
show notetree solve
show cat Today.md
git commit --quiet --all --message "Repair a link"

show notetree log "Recipes#Sourdough"

python -u "$examples"/bridge_demo.py
show notetree log "Home#Soil"
