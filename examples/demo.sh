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

git init --quiet --bare --initial-branch main ../host.git
git remote add origin ../host.git
git push --quiet --set-upstream origin main
git config notetree.device laptop
git clone --quiet --config notetree.device=phone ../host.git ../phone

# The phone adds two tasks, one of them with a link. The laptop ticks a task, and renames the
# linked heading. Obsidian changes its own files on both, and both reword one sentence.
cp -R "$examples"/vault/phone/. ../phone
sed 's/every morning/every evening/' "$examples"/vault/after/Home.md >../phone/Home.md
(cd ../phone && notetree sync >/dev/null)
cp -R "$examples"/vault/laptop/. .
sed 's/## Flatbread/## Pan bread/' "$examples"/vault/after/Recipes.md >Recipes.md
sed 's/every morning/every other day/' "$examples"/vault/after/Home.md >Home.md

show notetree sync
show cat Today.md
# On a terminal it would ask.
show notetree solve </dev/null || true
show notetree solve --theirs Home.md
show notetree sync

show notetree log "Recipes#Sourdough"

python -u "$examples"/bridge_demo.py
show notetree log "Home#Soil"
