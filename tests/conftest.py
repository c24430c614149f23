import gc
import json
import os
import shlex
import subprocess
import sys
import tempfile
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings, strategies

from fake_muse import MuseFolder
from notetree_cli.app import run
from notetree_plugin.git import install as git_setup
from support import ROOT, set_aside, write

pytest_plugins = ["server_fixtures", "browser", "lacking"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NOTETREE_EXAMPLES", "300")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


MEMORY_FOLDER = "/dev/shm"
# Git's automatic upkeep finds nothing to do in repositories this small, but it would start one more
# process after each commit, merge, fetch and push.
GITCONFIG = """\
[user]
name = T
email = t@example.org
[init]
defaultBranch = main
[maintenance]
auto = false
[receive]
autogc = false
"""
_folder_numbers = count()


def pytest_configure():
    """Keep temporary files in memory, if there is room for them and `TMPDIR` names no other place.

    The tests write and sync many thousands of small files. Some are hooks, which must be runnable.
    """
    if "TMPDIR" in os.environ or not os.access(MEMORY_FOLDER, os.W_OK):
        return
    disk = os.statvfs(MEMORY_FOLDER)
    if disk.f_bavail * disk.f_frsize > 2**30 and not disk.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collect the tests with the garbage collector off, and then exempt what was loaded from it.

    Otherwise it would walk the imported libraries and the test cases again and again.
    """
    gc.disable()
    try:
        return (yield)
    finally:
        # At its first run Hypothesis looks for what refers to its generator, which freezing hides.
        given(strategies.none())(lambda _: None)()
        gc.collect()
        gc.freeze()
        # The threshold of notetree's own servers.
        gc.set_threshold(50_000)
        gc.enable()


class Result(NamedTuple):
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def tmp_path(tmp_path):
    """Give a temporary folder whose path no earlier test had, so that no cache can know it.

    Pytest deletes the folder of a test that passed, and then uses its name again.
    """
    folder = tmp_path / str(next(_folder_numbers))
    folder.mkdir()
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Give an empty working directory, with a home folder and an environment that have none of the
    developer's settings.
    """
    for name in list(os.environ):
        if name.startswith(
            (
                "GIT_",
                "KNOWTATION_",
                "MUSE_",
                "NOTETREE_",
                "HUB_",
                "SESSION_",
                "CANISTER_",
                "BRIDGE_",
                "NO_COLOR",
                "FORCE_COLOR",
                "TTY_",
                "XDG_",
            )
        ):
            monkeypatch.delenv(name)
    home, folder = tmp_path / "home", tmp_path / "my vault"
    write(home, {".gitconfig": GITCONFIG})
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def notetree(here, capsys):
    """Give a function that runs a notetree command in this process and returns its `Result`."""

    def call(*arguments):
        code = run([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return call


class Repository:
    """A new git repository in the folder `root`, driven through real git."""

    def __init__(self, root):
        self.root = root
        self.git("init")

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, check=check)
        return Result(
            done.returncode, *(s.decode(errors="replace") for s in (done.stdout, done.stderr))
        )

    def write(self, files):
        write(self.root, files)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files, message="Change notes", author="T", when=None, agent=None):
        """Write `files`, commit all changes, and return the commit's id.

        `when` is the commit's date, and `agent` adds the trailers that mark an agent's commit.
        """
        self.write(files)
        self.git("add", "--all")
        message += f"\n\nAgent-Id: {agent}\nModel-Id: m1" if agent else ""
        with pytest.MonkeyPatch.context() as patch:
            for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE") if when else ():
                patch.setenv(name, when)
            self.git("commit", "--message", message, "--author", f"{author} <t@example.org>")
        return self.git("rev-parse", "HEAD").out.strip()

    def branch_off(self, name, start):
        """Create or reset the branch `name` at the commit `start`, and check it out."""
        self.git("checkout", "-B", name, start)

    def commit_merge(self, other, files):
        """Commit a merge with the commit `other`, whose content is HEAD's with `files` written over
        it.
        """
        self.git("merge", "--no-commit", "--no-ff", "-s", "ours", other)
        return self.commit(files, "Merge")


@pytest.fixture
def repo(here):
    return Repository(here)


@pytest.fixture(scope="session")
def warm_python():
    """Start the server of `warm_python.py`, and give the shell command that stands for `python -m`.

    Give None where processes cannot be forked safely.
    """
    if sys.platform != "linux":
        yield None
        return
    # Not below pytest's folders, since a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        script = [str(ROOT / "tests" / "warm_python.py"), f"{folder}/socket"]
        with subprocess.Popen([sys.executable, "-P", *script], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline(), "the server did not start"
                yield shlex.join([sys.executable, "-I", "-S", *script])
            finally:
                server.kill()


@pytest.fixture
def quick_driver(warm_python, monkeypatch):
    """Have `notetree git install` set up a merge driver and hooks that start through `warm_python`.

    This is for tests of what those merge. Tests of how they are started go without it.
    """
    if warm_python:
        monkeypatch.setattr(git_setup, "python_command", lambda module: f"{warm_python} {module}")


class Devices:
    """Two devices as the branches `main` and `phone` of one repository.

    `how` says how the phone's changes are brought in: "merge", "rebase" or "stash pop".
    """

    def __init__(self, repo, how, notetree):
        self.repo, self.how, self._notetree = repo, how, notetree

    def pull(self, base, here, there, install=True):
        """Commit `base`, make the changes `here` on this device and `there` on the phone, and bring
        in the phone's.

        Return the result of git's last command. With `install`, notetree's driver and hooks are
        installed first.
        """
        repo = self.repo
        start = repo.commit({"Start.md": "Start.\n", **base})
        repo.branch_off("phone", start)
        repo.commit(there, author="Ann", when="2031-04-07T18:02:00+00:00")
        repo.git("switch", "main")
        if install:
            assert self._notetree("git", "install").code == 0
        if self.how != "stash pop":
            repo.commit(here)
            return repo.git(self.how, *["--no-edit"] * (self.how == "merge"), "phone", check=False)
        repo.write(here)
        repo.git("add", "--all")
        repo.git("stash")
        repo.git("merge", "--ff-only", "phone")
        return repo.git("stash", "pop", check=False)

    @property
    def unmerged(self):
        """Return the paths that git lists as conflicted."""
        listing = self.repo.git("diff", "--name-only", "--diff-filter=U", "-z").out
        return listing.split("\0")[:-1]

    def saved(self, name):
        """Return the versions of the file `name` that merges set aside in the journal."""
        return set_aside(self.repo.root, name)


@pytest.fixture(params=["merge", "rebase", "stash pop"])
def devices(request, repo, notetree, quick_driver):
    """Give `Devices`, once for each way to pull: merge, rebase and stash pop."""
    return Devices(repo, request.param, notetree)


@pytest.fixture(params=["merge", "rebase"])
def pulling(request, repo, notetree, quick_driver):
    """Give `Devices` for a merge and a rebase, but not for a stash pop, after which git runs no
    hook.
    """
    return Devices(repo, request.param, notetree)


@pytest.fixture
def merging(repo, notetree, quick_driver):
    """Give `Devices` for a merge only, for behaviour that is the same in all ways to pull."""
    return Devices(repo, "merge", notetree)


@pytest.fixture
def muse_repo(here):
    return MuseFolder(here)


@pytest.fixture(params=["repo", "muse_repo"])
def any_repo(request):
    """Give a git repository in one run of the test, and a Muse repository in another."""
    return request.getfixturevalue(request.param)
