"""Devices that sync one vault through a bare repository."""

import subprocess
from contextlib import chdir

from faults import Meanwhile
from support import write

# A filter that stands for git-crypt: what it stores has none of the file's words.
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


def git(folder, *arguments, check=True):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done.stdout.decode(errors="replace")


def running_git(command):
    """Pick the step at which a git command is run."""
    return lambda step: step.kind == "git" and step.paths[0] == command


def is_copy(path):
    return "conflicted copy" in path


class AtAnyStep(Meanwhile):
    """Something else happens just before a step of any kind."""

    kinds = ("write", "rename", "remove", "git")


class Device:
    def __init__(self, root, notetree):
        self.root, self._notetree = root, notetree

    def git(self, *arguments, check=True):
        return git(self.root, *arguments, check=check)

    def write(self, files):
        write(self.root, files)

    def read(self, name):
        return (self.root / name).read_bytes().decode("latin-1")

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--message", "By hand")

    def notetree(self, *arguments, folder="."):
        with chdir(self.root / folder):
            return self._notetree(*arguments)

    def sync(self, files=None, folder="."):
        """Write some files and sync, which must succeed. Return what it said."""
        self.write(files or {})
        done = self.notetree("sync", folder=folder)
        assert done.code == 0, done.err
        return done.out

    def refusal(self):
        """Sync, which must fail and change no file. Return the reason."""
        before, done = self.files, self.notetree("sync")
        assert (done.code != 0, self.files) == (True, before)
        return done.err

    @property
    def head(self):
        return self.git("rev-parse", "HEAD").strip()

    @property
    def status(self):
        return self.git("status", "--porcelain", "-uall")

    @property
    def message(self):
        return self.git("log", "-1", "--format=%B")

    @property
    def files(self):
        """The text of each file outside git's folders."""
        paths = (path.relative_to(self.root) for path in self.root.rglob("*"))
        names = sorted(path.as_posix() for path in paths if ".git" not in path.parts)
        return {name: self.read(name) for name in names if (self.root / name).is_file()}

    @property
    def copies(self):
        return {path: text for path, text in self.files.items() if is_copy(path)}

    @property
    def originals(self):
        return {path: text for path, text in self.files.items() if not is_copy(path)}


class Clones:
    """Makes the devices. The first of them is in the working directory."""

    def __init__(self, here, notetree):
        self._here, self._notetree = here, notetree
        self.remote = here.parent / "remote.git"
        git(here, "init", "--bare", self.remote)

    def clone(self, name, root=None):
        root = root or self._here.parent / name
        git(self.remote, "clone", "--config", f"notetree.device={name}", self.remote, root)
        return Device(root, self._notetree)

    def start(self, files, others=("phone",)):
        """Return the laptop and some other devices, all of which have `files`."""
        laptop = self.clone("laptop", self._here)
        laptop.commit({"Start.md": "Start.\n", **files})
        laptop.git("push", "origin", "HEAD")
        return laptop, *map(self.clone, others)

    def merge(self, base, here, there):
        """Have the laptop merge the phone's changes. Return it, once both devices are equal."""
        laptop, phone = self.start(base)
        phone.sync(there)
        laptop.said = laptop.sync(here)
        phone.sync()
        assert (phone.head, phone.files) == (laptop.head, laptop.files)
        assert laptop.status == phone.status == ""
        return laptop

    def add_filter(self):
        for step in ("clean", "smudge"):
            git(self._here, "config", "--global", f"filter.crypt.{step}", ROT13)

    @property
    def head(self):
        return git(self.remote, "rev-parse", "main").strip()
