"""Devices that sync one vault through a bare repository."""

import subprocess
from contextlib import chdir

from faults import Meanwhile
from support import write

# A filter that stands for git-crypt: what it stores has none of the file's words.
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"


def git(folder, *arguments, check=True):
    """Run git in `folder` and return its output. With `check`, it must succeed."""
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    assert not (check and done.returncode), done.stderr
    return done.stdout.decode(errors="replace")


def running_git(command):
    """Return a function that says whether a step runs the git subcommand `command`."""
    return lambda step: step.kind == "git" and step.paths[0] == command


def is_copy(path):
    return "conflicted copy" in path


class AtAnyStep(Meanwhile):
    """Something else happens just before a step of any kind."""

    kinds = ("write", "rename", "remove", "git")


class Device:
    """One clone of the vault, in which a test writes files and runs git and notetree."""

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
        """Write `files`, and run a sync that must succeed. Return its output."""
        self.write(files or {})
        done = self.notetree("sync", folder=folder)
        assert done.code == 0, done.err
        return done.out

    def refusal(self):
        """Run a sync that must fail and change no file. Return its error message."""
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
        """Return the text of each file outside git's folders, by its path."""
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
    """A bare repository, and the means to clone devices from it. The laptop is in the working
    directory.
    """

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
        """Start from the files `base`, sync the changes `there` on the phone, and then `here` on
        the laptop.

        Check that both devices end equal, and return the laptop, with the output of its sync in
        `said`.
        """
        laptop, phone = self.start(base)
        phone.sync(there)
        laptop.said = laptop.sync(here)
        phone.sync()
        assert (phone.head, phone.files) == (laptop.head, laptop.files)
        assert laptop.status == phone.status == ""
        return laptop

    def add_filter(self):
        """Define the git filter `crypt` for all devices. It scrambles what git stores."""
        for step in ("clean", "smudge"):
            git(self._here, "config", "--global", f"filter.crypt.{step}", ROT13)

    @property
    def head(self):
        return git(self.remote, "rev-parse", "main").strip()
