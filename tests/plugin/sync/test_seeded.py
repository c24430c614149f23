"""Three devices work on one vault in any order, and their syncs are killed or overtaken."""

import os
import random
import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count

import pytest

from clones import AtAnyStep, is_copy, running_git
from faults import Kill, KilledError, watching_with_git
from notetree_plugin.sync import committing
from notetree_plugin.sync.cycle import Sync
from support import unstamped

SEEDS = int(os.environ.get("NOTETREE_HOUSEHOLDS", "3"))
SENTENCE = re.compile(r"[A-Z][a-z]+(?: [a-z]+){7}\.")


def parts_of(text):
    """Return the frontmatter that an approval gave a note, and the note's blocks."""
    stamps = re.match(r"(---\n(\w+: .*\n)*---\n)?", text)[0]
    return stamps, [*filter(None, text.removeprefix(stamps).splitlines())]


def block_of(sentence):
    """Return the first word, which no rewording changes."""
    return sentence.split()[0]


def all_notes(device):
    return {
        path: text for path, text in device.files.items() if note_of(path) and not is_copy(path)
    }


def note_of(path):
    """Return the word that tells a note, and its copies, from all others. Other files have none."""
    found = re.search(r"note-[a-z]{8}(?=[^/]*\.md$)", path)
    return found and found[0]


class Family:
    """People who work on three devices, and a record of what they wrote and deleted.

    Each block is one sentence, as a paragraph or a task. Each note has a word in its name that no
    other has, and keeps it through renames.
    """

    def __init__(self, seed, clones, monkeypatch):
        self.chance, self._patch, self._minutes = random.Random(seed), monkeypatch, count()
        self.written, self.deleted, self.ticked = set(), set(), set()
        # For each block, the notes that anybody put it in, and what was done to it.
        self.homes, self.deeds = defaultdict(set), defaultdict(list)
        # The paths of the notes that anybody deleted or renamed.
        self.removed, self.story = set(), []
        self._pass_time()
        notes = dict(self._new_note(7) for _ in range(4))
        # In a smaller vault, a few renames with edits would be more than half of the files.
        pictures = {f"{number}.png": f"\0{number}" for number in range(4)}
        self.devices = clones.start(notes | pictures, others=("phone", "desk"))

    def _pass_time(self):
        """Fix the commits' times, on which the names of copies depend."""
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            self._patch.setenv(name, f"{1_900_000_000 + 15 * next(self._minutes)} +0000")

    def _word(self):
        return "".join(map(self.chance.choice, ["bdfgklmnprstvz", "aeiou"] * 4))

    def new_sentence(self, path):
        sentence = " ".join(self._word() for _ in range(8)).capitalize() + "."
        self.written.add(sentence)
        self.homes[block_of(sentence)].add(note_of(path))
        return sentence

    def _new_block(self, path):
        return self.chance.choice(["", "- [ ] "]) + self.new_sentence(path)

    def _new_note(self, size):
        path = f"note-{self._word()}.md"
        return path, "\n\n".join(self._new_block(path) for _ in range(size)) + "\n"

    def notes(self, device):
        """Return the notes to work on. One that a killed sync left under two names is not."""
        notes = all_notes(device)
        names = Counter(map(note_of, notes))
        return {path: text for path, text in notes.items() if names[note_of(path)] == 1}

    def _pick(self, device, start=""):
        """Return a note and a line of it. A block that a killed sync left twice is passed over."""
        whole = "".join(all_notes(device).values())
        lines = [
            (path, line, found[0])
            for path, text in self.notes(device).items()
            for line in text.splitlines()
            if line.startswith(start) and (found := SENTENCE.search(line))
            if whole.count(block_of(found[0])) == 1
        ]
        return self.chance.choice(lines) if lines else None

    def _insert(self, device, path, line):
        stamps, blocks = parts_of(device.read(path))
        blocks.insert(self.chance.randint(0, len(blocks)), line)
        device.write({path: stamps + "\n\n".join(blocks) + "\n"})

    def _replace(self, device, path, line, new, deed):
        stamps, blocks = parts_of(device.read(path))
        blocks = filter(None, (new if one == line else one for one in blocks))
        device.write({path: stamps + "\n\n".join(blocks) + "\n"})
        self.deeds[block_of(SENTENCE.search(line)[0])].append(deed)
        self.story.append(f"  {path}: {line} -> {new}")

    def add(self, device):
        path = self.chance.choice([*self.notes(device)])
        self._insert(device, path, line := self._new_block(path))
        self.story.append(f"  {path}: {line}")

    def reword(self, device):
        if picked := self._pick(device):
            path, line, old = picked
            new = f"{old.rpartition(' ')[0]} {self._word()}."
            self.written.add(new)
            self.deleted.add(old)
            self._replace(device, path, line, line.replace(old, new), "reword")

    def tick(self, device):
        if picked := self._pick(device, "- [ ]"):
            path, line, sentence = picked
            self.ticked.add(sentence)
            self._replace(device, path, line, line.replace("[ ]", "[x]"), "tick")

    def delete(self, device):
        if picked := self._pick(device):
            path, line, sentence = picked
            self.deleted.add(sentence)
            self._replace(device, path, line, "", "delete")

    def move(self, device):
        if picked := self._pick(device):
            path, line, sentence = picked
            target = self.chance.choice([*self.notes(device)])
            self._replace(device, path, line, "", "move")
            self._insert(device, target, line)
            self.homes[block_of(sentence)].add(note_of(target))
            self.story.append(f"  to {target}")

    def add_note(self, device):
        device.write(dict([self._new_note(2)]))

    def move_note(self, device):
        path, text = self.chance.choice([*self.notes(device).items()])
        new = f"{self.chance.choice(['', 'Old/'])}{note_of(path)} {self._word()}.md"
        device.write({path: None, new: text})
        self.removed.add(path)
        self.story.append(f"  {path} -> {new}")

    def delete_note(self, device):
        if len(notes := self.notes(device)) > 3:
            path, text = self.chance.choice([*notes.items()])
            self.deleted.update(SENTENCE.findall(text))
            self.removed.add(path)
            device.write({path: None})
            self.story.append(f"  {path}")

    def sync(self, device):
        self._pass_time()
        Sync(device.root, lambda line: self.story.append(f"  {device.root.name}: {line}")).run()

    def killed_sync(self, device):
        """Kill a sync at any step, or soon after it has begun to put the notes in their places."""
        steps = []

        def is_writing_notes(step):
            if steps or (step.kind == "rename" and any(map(note_of, step.paths))):
                steps.append(step)
            return len(steps) > later

        later = self.chance.choice([1, 1, 2, 3, 6, 10, 14])
        when = self.chance.choice([self.chance.randint(1, 110), is_writing_notes])
        with suppress(KilledError), watching_with_git(Kill(when)):
            self.sync(device)

    def overtaken_sync(self, device):
        rival = self.chance.choice([one for one in self.devices if one is not device])

        def overtake():
            self.add(rival)
            self.sync(rival)

        with watching_with_git(AtAnyStep(running_git("push"), overtake)):
            self.sync(device)

    def live(self, *more):
        """Take all kinds of steps in a random order, and then sync until all is shared."""
        edits = [self.add, self.reword, self.reword, self.tick, self.move, self.move] * 4
        edits += [self.delete] * 3 + [self.move_note] * 3 + [self.add_note, self.delete_note]
        syncs = [self.sync] * 4 + [self.killed_sync] * 5 + [self.overtaken_sync] * 2
        steps = [*edits, *syncs, *more]
        for step in self.chance.sample(steps, len(steps)):
            device = self.chance.choice(self.devices)
            self.story.append(f"{step.__name__} on {device.root.name}")
            step(device)
        self.story.append("at last")
        for device in (*self.devices, *self.devices[:2]):
            self.sync(device)

    def check(self):
        files = self.devices[0].files
        print(*self.story, *(f"== {path}\n{text}" for path, text in files.items()), sep="\n")
        for device in self.devices:
            assert (device.head, device.files, device.status) == (self.devices[0].head, files, "")
            assert not [path for path in device.root.rglob(".notetree-*") if path.is_dir()]
        places = defaultdict(list)
        for path in filter(note_of, files):
            for line in parts_of(files[path])[1]:
                sentence = re.sub(r"^- \[[ x]\] ", "", line)
                assert sentence in self.written, "a marker, or a line that nobody wrote"
                assert note_of(path) in self.homes[block_of(sentence)], f"astray: {sentence}"
                places[sentence].append(path)
        said = re.findall(r"- (.+\.md): .*deleted", self.devices[0].git("log", "--merges"))
        revived = {*map(note_of, said)} & {*map(note_of, self.removed)}
        for sentence in sorted(self.written):
            self._check_sentence(sentence, places[sentence], revived, "".join(files.values()))

    def _check_sentence(self, sentence, paths, revived, whole):
        """Check where a sentence is. A `revived` note was edited and deleted, and is back whole."""
        block = block_of(sentence)
        notes = [path for path in paths if not is_copy(path) and note_of(path) not in revived]
        assert len(paths) == len({*paths}), f"twice in one file: {sentence}"
        if sentence not in self.deleted:
            assert paths, f"lost: {sentence}"
            assert len(notes) <= 1, f"in two notes: {sentence}"
            assert sentence not in self.ticked or f"[x] {block}" in whole, f"no tick: {sentence}"
        elif self.deeds[block] in (["delete"], ["reword"]):
            assert not notes, f"back again: {sentence}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_three_devices_end_equal_and_have_every_sentence_once(seed, clones, monkeypatch):
    family = Family(seed, clones, monkeypatch)
    family.live()
    family.check()


@pytest.mark.parametrize("seed", range(1000, 1000 + SEEDS * 2 // 3))
def test_each_ref_of_an_approval_is_valid_on_all_three(seed, clones, monkeypatch, serve, adapter):
    monkeypatch.setattr(committing, "APPROVALS_WAIT_SECONDS", 0)
    family = Family(seed, clones, monkeypatch)
    laptop, api, end, approved = family.devices[0], serve(), adapter(), {}

    def approve(_device):
        """Approve a new sentence. Either the adapter or a sync is the first to commit it."""
        path = family.chance.choice([*family.notes(laptop)])
        sentence = family.new_sentence(path)
        proposal = api.propose(path=path, body=f"{unstamped(laptop.root / path)}\n{sentence}\n")
        api.approve(proposal).raise_for_status()
        family.story.append(f"  {path}: {sentence}")
        for sync in family.chance.choice([(), (), (family.sync,), (family.killed_sync,)]):
            sync(laptop)
        answer = end.ask(proposal)
        assert answer.is_success, answer.text
        approved[proposal] = answer.json()["external_ref"], sentence

    family.live(*[approve] * 4)
    family.check()
    for device in family.devices:
        own = adapter(root=device.root, may_commit=False)
        for proposal, (ref, sentence) in approved.items():
            commit = ref.removeprefix("git:")
            assert commit in device.git("rev-list", "HEAD")
            assert f"+{sentence}" in device.git("show", "--format=", commit)
            assert own.ask(proposal).json().get("external_ref") == ref
