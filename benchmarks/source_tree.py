"""A workspace that is shaped like a project: nested folders of text files, most of them small."""

from pathlib import Path
from random import Random

from benchmarks.children import output_of

_FILES_IN_A_FOLDER = 12
_FOLDERS_IN_A_FOLDER = 6


def write_source_tree(root: Path, count: int) -> None:
    """Half of the files are below 2 KB, and one in a hundred is above 20 KB."""
    random, folders = Random(count), [root]
    lines = [f"value_{n} = compute({random.getrandbits(64)}, limit={n})\n" for n in range(1000)]
    for number in range(count):
        if number and not number % _FILES_IN_A_FOLDER:
            parent = folders[(len(folders) - 1) // _FOLDERS_IN_A_FOLDER]
            folders.append(parent / f"package_{len(folders)}")
            folders[-1].mkdir()
        content = random.choices(lines, k=int(random.lognormvariate(3.6, 1)) + 1)
        (folders[-1] / f"module_{number}.py").write_text("".join(content))


async def commit_all(root: Path) -> None:
    """The contents go into one pack, as in a clone."""
    settings = ("user.name=Owner", "user.email=owner@example.com", "core.bigFileThreshold=1", "gc.auto=0")
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"], ["repack", "-dq"]):
        await output_of([*git, *arguments], root)
