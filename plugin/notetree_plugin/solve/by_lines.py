"""Merge a file line by line with `git merge-file`, for files in no format that notetree knows."""

import tempfile
from pathlib import Path

from notetree.errors import InputError
from notetree.formats.markdown import breaks_json
from notetree.formats.registry import is_obsidian_data_file
from notetree.merge.options import FileRule, MergeOptions, is_plugin_code
from notetree.threeway import Sides
from notetree.vault.files import VaultFile
from notetree_plugin.git.process import try_git


def merged_by_lines(
    root: Path, file: VaultFile, options: MergeOptions, favour: str | None
) -> bytes | None:
    """Merge a text file line by line as git would, and return the bytes.

    Return None if it conflicts, is binary or unreadable, is missing on a side, would break valid
    JSON, or must never be merged by lines (like a plugin's code). `favour` is how git is to resolve
    conflicts: `ours`, `theirs`, `union`, or None for not at all.
    """
    is_whole = is_plugin_code(file.path) or is_obsidian_data_file(file.path)
    if is_whole or options.rule_for(file.path) is FileRule.CONFLICT or not all(file.versions[1:]):
        return None
    try:
        versions = file.read()
    except InputError:
        return None
    flags = [f"--{favour}"] if favour else []
    merged, conflicts = line_merge(root, versions, *flags)
    if merged is None or conflicts:
        return None
    *texts, text = (data.decode(errors="replace") for data in (*versions, merged))
    return None if breaks_json(Sides(*texts), text) else merged


def line_merge(root: Path, files: Sides[bytes], *flags: str) -> tuple[bytes | None, int]:
    """Run `git merge-file` on three versions, and return its output and the number of conflicts.

    The output is None for files that git treats as binary, which includes UTF-16 text.
    """
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in files._asdict().items():
            Path(scratch, name).write_bytes(data)
        inputs = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        merged = try_git(root, "merge-file", "--stdout", *flags, *labels, *inputs)
    return merged.stdout if merged.returncode < 128 else None, merged.returncode
