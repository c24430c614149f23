"""Merge three states of a vault: each file through its renames, then moved text, then links."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from notetree.errors import InputError
from notetree.formats.registry import holds_links
from notetree.markdown.dialects import GITHUB, Dialect
from notetree.markdown.links import WrittenLink
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer
from notetree.merge.markers import read_markers
from notetree.merge.options import FileRule, MergeOptions
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.lines import split_lines
from notetree.threeway import Conflict, Reason, Resolution, Rule, Sides, changed, is_trivial_merge
from notetree.tree.node import SIDES
from notetree.vault.files import (
    Content,
    FileOutcome,
    VaultFile,
    answered_file,
    merge_file,
    whole_file_outcome,
)
from notetree.vault.link_index import Scanner
from notetree.vault.link_repair import LinkRepair, Redirects
from notetree.vault.moves import merge_moves
from notetree.vault.names import shortened_to_fit, with_folders
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.successors import corresponding_paths

# Merges one file that both sides changed.
FileMerger = Callable[[VaultFile, MergeOptions], FileOutcome]
# Maps a file's path to one answer for each of its conflicts. None leaves a conflict open.
Answers = Mapping[str, Sequence[Answer | None]]


@dataclass(slots=True)
class VaultMerge:
    """The result of merging a vault: the outcome of each file, and which files belong together.

    Even with conflicts, it holds all the text that either side wrote.
    """

    # The outcome of each path. A file that is to be deleted has an outcome too.
    outcomes: dict[str, FileOutcome] = field(default_factory=dict)
    # The three versions from which each path was merged.
    sources: dict[str, VaultFile] = field(default_factory=dict)
    # If two versions want one path, the second gets a spare name. This maps that name to the path.
    spares: dict[str, str] = field(default_factory=dict)
    # For each path, the paths whose outcomes must be applied together, as when text moved between
    # them. Merging one file at a time would not give these outcomes.
    groups: dict[str, frozenset[str]] = field(default_factory=dict)
    # For each file with a link that no longer leads to the text that it did, and cannot be
    # repaired, the link's line numbers.
    astray: dict[str, list[int]] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, Content]:
        """Return the content of each file in the merged vault by path, without deleted files."""
        return {
            path: outcome.content
            for path, outcome in self.outcomes.items()
            if outcome.content is not None
        }

    def flag(self, path: str, problem: str) -> None:
        """Mark the whole file `path` as conflicted, adding the message `problem` to its outcome."""
        outcome = self.outcomes[path]
        problems = filter(None, (outcome.problem, problem))
        self.outcomes[path] = outcome._replace(problem="; ".join(problems))

    def join(self, *paths: str) -> None:
        """Record that the merge results of `paths` must be applied together, or not at all.

        They become one group, along with any paths that were already grouped with one of them.
        """
        group = frozenset(paths).union(*(self.groups.get(path, ()) for path in paths))
        self.groups |= dict.fromkeys(group, group)


def merge_vault(
    snapshots: Sides[Snapshot],
    options: MergeOptions,
    merge_one: FileMerger = merge_file,
    has_own_rule: Callable[[str], bool] = lambda _: False,
    *,
    known_paths: Iterable[Sides[str | None]] | None = None,
    dialect: Dialect | None = GITHUB,
    answers: Answers | None = None,
    redirects: Redirects | None = None,
) -> VaultMerge:
    """Merge three versions of a vault, following renames and moved text, and repairing links.

    A link that would lead to other text than its author saw is a conflict, or only a warning if
    `options` say how to resolve conflicts.

     - `merge_one` merges a file that both sides changed.
     - `has_own_rule` is true of a path in which no moved text is followed and no link repaired.
     - `known_paths` gives each file's three paths. With None, renames are detected.
     - `dialect` is the link syntax. With None, links are not repaired.
     - `answers` resolve the conflicts that an earlier call without them reported.
     - `redirects` records the moves that their side made by command, to help repair links.
    """
    finish = draft_merge(
        snapshots, options, merge_one, has_own_rule, known_paths, dialect, redirects
    )
    merged = finish(answers or {})
    for path, lines in merged.astray.items():
        outcome, problem = merged.outcomes[path], astray_summary(lines)
        if options.take:
            # With a choice of side, a person has accepted the links as they are.
            result = replace(outcome.result, warnings=(*outcome.result.warnings, problem))
            merged.outcomes[path] = outcome._replace(result=result)
        else:
            merged.outcomes[path] = outcome._replace(is_only_astray=outcome.is_clean)
            merged.flag(path, problem)
            merged.join(path)
    return merged


def draft_merge(
    snapshots: Sides[Snapshot],
    options: MergeOptions,
    merge_one: FileMerger,
    has_own_rule: Callable[[str], bool],
    known_paths: Iterable[Sides[str | None]] | None,
    dialect: Dialect | None,
    redirects: Redirects | None = None,
) -> Callable[[Answers], VaultMerge]:
    """Merge a vault's files, and return a function that finishes the merge with a user's answers.

    That function resolves conflicts as answered and repairs links, and can be called many times.
    Links that it cannot repair are only recorded, and do not become conflicts.

     - `merge_one` merges a single file.
     - `has_own_rule` is true of a path in which no moved text is followed and no link repaired.
     - `known_paths` gives each file's three paths. With None, renames are detected.
     - `dialect` is the link syntax. With None, links are not repaired.
     - `redirects` records the moves that their side made by command, to help repair links.
    """
    files = [
        VaultFile(path, paths, snapshots)
        for paths in known_paths or corresponding_paths(snapshots)
        if (path := _merged_path(paths, options))
    ]
    merged = VaultMerge()
    rivals = _merge_files(merged, files, options, merge_one)
    plain = [
        file
        for file in files
        if (len(set(file.versions)) > 1 and file.is_note)
        and merged.sources[file.path] is file
        and options.rule_for(file.path) in (None, FileRule.MERGE)
        and not has_own_rule(file.path)
    ]
    _follow_moves(merged, [file for file in plain if is_note_path(file.path)], options, merge_one)
    scanner = dialect and Scanner(dialect)

    def finish(answers: Answers) -> VaultMerge:
        """Return the vault's merge with its conflicts resolved by `answers`, and links repaired.

        Where two files want the same path, the second is given a free name.
        """
        finished = VaultMerge({**merged.outcomes}, merged.sources, {}, {**merged.groups})
        for path, given in answers.items():
            file, outcome = merged.sources[path], merged.outcomes[path]
            finished.outcomes[path] = answered_file(file, outcome, given, options)
        _name_second_versions(finished, [*rivals], options)
        if scanner:
            _repair_links(finished, files, plain, scanner, options, redirects)
        return finished

    conflicts = (
        conflict for outcome in merged.outcomes.values() for conflict in outcome.result.conflicts
    )
    if scanner and any("]" in conflict.ours and "]" in conflict.theirs for conflict in conflicts):
        for path, repaired in finish({}).outcomes.items():
            if Resolution(Rule.REPAIRED_LINKS) in repaired.result.resolutions:
                merged.outcomes[path] = _without_agreed_conflicts(
                    merged.sources[path], merged.outcomes[path], repaired, options
                )
    return finish


def _without_agreed_conflicts(
    file: VaultFile, outcome: FileOutcome, repaired: FileOutcome, options: MergeOptions
) -> FileOutcome:
    """Return `outcome` without the conflicts whose two sides are equal once links are repaired.

    `repaired` is the same outcome after that repair.

        base: [[Roof#Slates]]      ours: [[Top#Slates]]      theirs: [[Roof#Tiles]]
        -> ours, which the repair then makes [[Top#Tiles]]
    """
    if not (outcome.takes_each_answer(file.path) and isinstance(repaired.content, bytes)):
        return outcome
    conflicts = outcome.result.conflicts
    marked = [
        piece for piece in read_markers(decode_note(repaired.content)) if type(piece) is Conflict
    ]
    if len(marked) != len(conflicts):
        return outcome
    agreed = [
        conflict
        for conflict, now in zip(conflicts, marked, strict=True)
        if conflict.reason is Reason.BOTH_CHANGED and now.ours == now.theirs
    ]
    if not agreed:
        return outcome
    pieces = tuple(
        piece.ours if isinstance(piece, Conflict) and piece in agreed else piece
        for piece in outcome.result.pieces
    )
    settled = outcome._replace(result=replace(outcome.result, pieces=pieces))
    return answered_file(file, settled, [None] * (len(conflicts) - len(agreed)), options)


def _merged_path(paths: Sides[str | None], options: MergeOptions) -> str | None:
    """Return the path that a file has after the merge, given its three `paths`.

    If both sides renamed it, the side that `options` prefer wins. A deleted file still gets a path
    that it had, under which its deletion is recorded.
    """
    name = changed(*paths) if is_trivial_merge(*paths) else paths[options.preferred]
    return name or paths.ours or paths.theirs or paths.base


def _merge_files(
    merged: VaultMerge, files: list[VaultFile], options: MergeOptions, merge_one: FileMerger
) -> list[tuple[str, Content]]:
    """Merge each of `files` separately with `merge_one`, and store the outcomes in `merged`.

    If two different files end up with one path, the preferred side's keeps it. Return (path,
    content) for each file that lost its path, and so needs another name.
    """
    rivals: list[tuple[str, Content]] = []
    # Where two files want one name, the preferred side's comes first and gets it.
    for file in sorted(files, key=lambda file: file.paths[options.preferred] != file.path):
        path, outcome = file.path, _merge_file(file, options, merge_one)
        if outcome.rival is not None:
            rivals.append((path, outcome.rival))
        first = merged.outcomes.get(path)
        if first is None or first.content is None:
            merged.outcomes[path], merged.sources[path] = outcome, file
        elif outcome.content not in (None, first.content):
            merged.flag(path, "two different files would have this name")
            rivals.append((path, outcome.content or b""))
        if len(names := {*filter(None, file.paths)}) > 1:
            merged.join(*names)
    return rivals


def _merge_file(file: VaultFile, options: MergeOptions, merge_one: FileMerger) -> FileOutcome:
    """Three-way merge one file of a vault, and return the outcome with any conflict over its name.

    `merge_one` merges the content, and is called only if the sides changed it differently. A file
    that one side renamed and the other deleted is treated as one conflict over the whole file.
    """
    versions = file.versions
    if file.is_renamed_and_deleted:
        problem = f"one side renamed {file.paths.base} to this, and the other deleted it"
        return whole_file_outcome(file, problem, options)
    outcome = (
        FileOutcome(changed(*versions)) if is_trivial_merge(*versions) else merge_one(file, options)
    )
    return _with_two_names(file, outcome, options)


def _with_two_names(file: VaultFile, outcome: FileOutcome, options: MergeOptions) -> FileOutcome:
    """Return a file's merge `outcome`, with a conflict added if the sides gave it different names.

    If `options` say how to resolve conflicts, the outcome records which side's name was kept
    instead.
    """
    paths = file.paths
    if is_trivial_merge(*paths) or file.is_renamed_and_deleted:
        return outcome
    if options.take:
        return _with_resolution(outcome, options.kept(options.preferred))
    problem = f"the other side renamed {paths.base} to {paths[options.other_device]}"
    return outcome._replace(problem="; ".join(filter(None, (problem, outcome.problem))))


def _follow_moves(
    merged: VaultMerge, notes: list[VaultFile], options: MergeOptions, merge_one: FileMerger
) -> None:
    """Redo the merge of `notes` between which text moved, so that edits follow the moved text.

    Their outcomes in `merged` are replaced. `merge_one` merges a single file, and is used to find
    which notes conflict when merged alone.
    """
    # A choice of side must not change which notes are merged together.
    unchosen = options._replace(take=None)
    conflicted = set()
    for note in notes:
        alone = (
            _merge_file(note, unchosen, merge_one) if options.take else merged.outcomes[note.path]
        )
        if not alone.is_clean:
            conflicted.add(note.path)
    for outcomes in merge_moves(notes, conflicted, options):
        for path, outcome in outcomes.items():
            merged.outcomes[path] = _with_two_names(merged.sources[path], outcome, options)
        merged.join(*outcomes)


def _name_second_versions(
    merged: VaultMerge, rivals: list[tuple[str, Content]], options: MergeOptions
) -> None:
    """Add to `merged` the files that lost their path to another file, each under a free name.

    `rivals` has them as (wanted path, content). A file whose path is now a folder gets a free name
    too. So no file is dropped for lack of a name, whichever side a person takes. The wanted path is
    marked as conflicted, unless `options` say how to resolve conflicts.
    """
    files = merged.files
    folders = with_folders(path.rpartition("/")[0] for path in files)
    for path in sorted(folders & files.keys()):
        merged.outcomes[path] = merged.outcomes[path]._replace(content=None)
        merged.flag(path, "it is a file on one side and a folder on the other")
        rivals.append((path, files[path]))
    for path, content in rivals:
        spare = next(p for p in spare_names(path) if p not in merged.outcomes and p not in folders)
        merged.outcomes[spare], merged.spares[spare] = FileOutcome(content), path
        merged.flag(path, f"the other version is {posixpath.basename(spare)}")
        if options.take:
            kept = _with_resolution(merged.outcomes[path], Rule.KEPT_BOTH)
            merged.outcomes[path] = kept._replace(problem=None)


def _repair_links(
    merged: VaultMerge,
    files: list[VaultFile],
    edited: list[VaultFile],
    scanner: Scanner,
    options: MergeOptions,
    redirects: Redirects | None,
) -> None:
    """Repair in `merged` the links that one side added and the other side's changes would break.

    An example is a new link to a note that the other side renamed. `files` are all the merged
    files, and only links in the `edited` ones are repaired. Lines with links that no longer lead to
    the same text, and cannot be repaired, are recorded in `merged.astray`.
    """
    if not edited:
        return
    contents = merged.files

    def data_of(path: str) -> bytes:
        """Return the bytes of the merged file `path`."""
        return merged.sources[path].content_of(contents[path])

    def merged_text_at(path: str) -> str | None:
        """Return the text of the merged file `path`, or None if it is missing or is not text."""
        if path not in contents or path not in merged.sources:
            return None
        try:
            return decode_note(data_of(path))
        except InputError:
            return None

    repairs = [
        LinkRepair(side, files, contents, merged_text_at, scanner, redirects) for side in SIDES
    ]
    for path in (file.path for file in edited):
        if (text := merged_text_at(path)) is None or not holds_links(path):
            continue
        group = (merged.sources.get(other) for other in sorted(merged.groups.get(path, [path])))
        sources, repaired, lost = [*filter(None, group)], text, list[WrittenLink]()
        for repair in repairs:
            repaired, astray = repair.repaired(repaired, path, sources, options.may_link)
            lost += (link for link in astray if _are_unmarked(merged, path, astray[link]))
        if lost:
            merged.astray[path] = _added_lines(lost, text, merged.sources[path])
        if repaired != text:
            encoding = encoding_of(data_of(path))
            outcome = _with_resolution(merged.outcomes[path], Rule.REPAIRED_LINKS)
            merged.outcomes[path] = outcome._replace(content=encoded(repaired, encoding))
            merged.join(path)


def astray_summary(lines: Iterable[int]) -> str:
    """Return the message that, after a merge, a link on one of `lines` leads somewhere else.

    `lines` holds line numbers. If it is empty, as for a canvas, no line is named. The message names
    no heading, since the note may be encrypted.
    """
    numbers = " or ".join(map(str, lines))
    where = f" on line {numbers}" if numbers else ""
    return f"after the merge, a link{where} does not lead where it did"


def _are_unmarked(merged: VaultMerge, path: str, target: str) -> bool:
    """Return whether the merged notes at both ends of a link are free of conflict markers.

    The link is in `path` and leads to `target`. Notes merged together with `target`, as when text
    moved between them, are checked too. With markers in any, it is unknown where the link will
    lead.
    """
    ends = merged.groups.get(target, {target}) | {path}
    return all(merged.outcomes[end].result.clean for end in ends & merged.outcomes.keys())


def _added_lines(links: list[WrittenLink], text: str, file: VaultFile) -> list[int]:
    """Return the line numbers, in the merged `text`, of `links` that one side added to `file`.

    A line that was already in the base is skipped, as its link is an old one with the same
    spelling. If every line would be skipped, all are returned.
    """
    base = text_at(file.snapshots.base, file.paths.base) if file.paths.base else None
    lines, old = ([line.strip() for line in split_lines(version or "")] for version in (text, base))
    added = Counter(lines) - Counter(old)
    numbers = sorted({link.line for link in links if link.line})
    return [n for n, line in enumerate(lines, 1) if n in numbers and line in added] or numbers


def _with_resolution(outcome: FileOutcome, rule: Rule) -> FileOutcome:
    """Return a file's merge `outcome`, noting that the automatic merge rule `rule` was applied.

    The note goes into its `resolutions`, unless it is there already.
    """
    steps = dict.fromkeys((*outcome.result.resolutions, Resolution(rule)))
    return outcome._replace(result=replace(outcome.result, resolutions=tuple(steps)))


def spare_names(path: str) -> Iterator[str]:
    """Yield endless names for a second version of `path`: `a (other version).md`, and so on."""
    stem, suffix = posixpath.splitext(path)
    yield shortened_to_fit(stem, f" (other version){suffix}")
    yield from (shortened_to_fit(stem, f" (other version {number}){suffix}") for number in count(2))
