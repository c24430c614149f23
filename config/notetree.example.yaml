# Copy this to .notetree.yaml at the root of your vault, and commit it.
# Keys and rules count in any letter case. An unknown one is refused, with its line.

# What to do when both sides change a frontmatter key. These add to the defaults or replace them.
fields:
  reviewers: set      # merge member by member, like tags
  last_seen: latest   # keep the later date, time or epoch number, like updated
  planted: earliest   # keep the earlier one, like created
  aliases: conflict   # never combine

# What to do when both sides change a file. Patterns are as in .gitignore, and the last one that
# fits decides. "Ours" is this device. After a change here, run `notetree git install` again.
files:
  "*.mdb": ours              # a plugin's cache: keep this device's, and save the other
  Generated/: theirs         # keep the other side's
  Contracts/: conflict       # never combine
  graphs/*.json: merge       # merge with notetree, also files that do not exist yet

# How links resolve: obsidian, logseq, mkdocs or github. By default, by what is in the root.
#dialect: obsidian

# The severity of any rule of `notetree check`: error, warning, hint or off.
rules:
  unwritten-note: off
