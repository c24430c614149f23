# Copy this to .notetree.yaml at the root of your vault, and commit it.

# What to do when both sides change a frontmatter key. These add to the defaults or replace them.
fields:
  reviewers: set      # merge member by member, like tags
  last_seen: latest   # keep the later date, time or epoch number, like updated
  planted: earliest   # keep the earlier one, like created
  aliases: conflict   # never combine
