"""Random trees of files, random edits of them, and snapshots to compare them by."""

import os
import stat
import subprocess
from pathlib import Path

from executor.workspace.files import remove_tree

_NAMES = [
    *("a", "A", "b.txt", "B.TXT", "src", "lib", "two words", " ", "line\nbreak", "tab\t", 'say "hi"', "it's"),
    *("-rf", "--", "back\\slash", "*", ".hidden", "报告", os.fsdecode(b"caf\xe9"), "n" * 200),
]
_FILE_MODES = (0o644, 0o644, 0o755, 0o600, 0o444, 0o555, 0o664)
_FOLDER_MODES = (0o755, 0o755, 0o700, 0o775, 0o555)


def git(folder, *arguments, stdin=b""):
    settings = ("-c", "user.name=Owner", "-c", "user.email=owner@example.com", "-c", "maintenance.auto=false")
    variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", "-C", folder, *settings, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, env=variables)
    assert not done.returncode, done.stderr
    return os.fsdecode(done.stdout).strip()


def commit_all(folder, message="Start"):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main", "--template=")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)


def git_state(folder):
    """The refs and the index."""
    return git(folder, "show-ref", "--head"), git(folder, "ls-files", "-sz")


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def snapshot(root):
    """The mode and the content of all but `.git`, by relative path. A folder's content is None."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files)):
            mode, content = path.lstat().st_mode, None
            if stat.S_ISLNK(mode):
                content = bytes(path.readlink())
            elif stat.S_ISREG(mode):
                content = path.read_bytes()
            found[str(path.relative_to(root))] = (mode, content)
    return found


def with_open_folders(files):
    """A snapshot as a copy would have it, whose folders are all u+rwx."""
    return {path: (mode | 0o700 * (data is None), data) for path, (mode, data) in files.items()}


def as_git_sees(files):
    """Git knows no folders, and of a mode only the type and whether the owner may run the file."""
    return {path: (mode & 0o170100, data) for path, (mode, data) in files.items() if data is not None}


class TreeEditor:
    """Edits a tree at random. Some of its symlinks point to `outside`."""

    def __init__(self, root, random, outside):
        self._root = root
        self._random = random
        self._outside = outside

    def edit(self, times, *, only_adding=False):
        kinds = [self._add, self._replace, self._replace, self._write, self._chmod, self._move, remove_tree]
        for _ in range(times):
            paths = [self._root / path for path in sorted(snapshot(self._root))]
            locked = [path for path in paths if is_folder(path) and not path.stat().st_mode & 0o200]
            for folder in locked:
                folder.chmod(0o755)
            if only_adding or not paths:
                self._add(None)
            else:
                self._random.choice(kinds)(self._random.choice(paths))
            for folder in locked:
                if is_folder(folder) and folder.resolve() == folder:
                    folder.chmod(0o555)

    def _free_path(self, not_below=None):
        folders = [path for path, (_, data) in sorted(snapshot(self._root).items()) if data is None]
        while True:
            path = self._root / self._random.choice(["", *folders]) / self._random.choice(_NAMES)
            if not os.path.lexists(path) and not_below not in path.parents:
                return path

    def _content(self):
        lines = [f"line {self._random.randrange(4)}\n" for _ in range(self._random.randrange(12))]
        text = "".join(lines).encode()
        binary = b"\0" + self._random.randbytes(200)
        return self._random.choice([b"", text, text, text + b"no end", text.replace(b"\n", b"\r\n"), binary])

    def _add(self, _):
        self._create(self._free_path())

    def _create(self, path):
        kind = self._random.choice(["file", "file", "folder", "folder", "link"])
        if kind == "link":
            # None leads to itself, since `git apply` cannot put a folder in the place of such a link.
            targets = [self._outside, self._outside / "a", "missing", f"../{self._random.choice(_NAMES)}"]
            path.symlink_to(self._random.choice(targets))
        elif kind == "file":
            path.write_bytes(self._content())
            path.chmod(self._random.choice(_FILE_MODES))
        else:
            path.mkdir()
            for name in self._random.sample(_NAMES, self._random.randrange(3)):
                self._create(path / name)
            path.chmod(self._random.choice(_FOLDER_MODES))

    def _replace(self, path):
        remove_tree(path)
        self._create(path)

    def _write(self, path):
        if stat.S_ISREG(mode := path.lstat().st_mode):
            path.chmod(0o600)
            old = path.read_bytes()
            path.write_bytes(self._random.choice([old + b"more\n", old[::-1], self._content()]))
            path.chmod(stat.S_IMODE(mode))

    def _chmod(self, path):
        if not path.is_symlink():
            path.chmod(self._random.choice(_FOLDER_MODES if path.is_dir() else _FILE_MODES))

    def _move(self, path):
        path.rename(self._free_path(not_below=path))


def is_folder(path):
    return path.is_dir() and not path.is_symlink()
