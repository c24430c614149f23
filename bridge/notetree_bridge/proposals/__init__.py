"""The life of a proposal: it is drafted, reviewed, approved into the vault, and linked to a commit.

    Stage      Start at      Which uses
    draft      drafting.py   operations, moving, appends, attaching, base_texts, draft_files
    merge      merging.py    renamed_notes, moved_text, later_changes, file_conflicts, appends
    review     review.py     resolutions (of conflicts), choices (of parts), audience
    approve    approval.py   verdicts, selection, decisions, approval_log
    look up    lookups.py    ../lineage, ../adapter
    revert     reverting.py

`wire.py` has the API's requests and replies, and `edits.py` what all stages share.
"""
