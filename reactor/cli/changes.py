"""Prints the files and the diff of a change."""

from collections.abc import Iterator, Sequence

from reactor.cli.formatting import View
from reactor.cli.output import Part, Span, Tone, hint, say_lines, warn
from reactor.cli.tables import width
from reactor.words import change_subject, safe

_MAX_PATH_COLUMN = 60
_LINE_TONES = {"+": Tone.GOOD, "-": Tone.BAD, "@": Tone.ACCENT}


def file_lines(files: Sequence[View], indent: str = "  ") -> Iterator[Sequence[Part]]:
    names = [safe(f"{file['old_path']} -> " * bool(file["old_path"]) + file["path"]) for file in files]
    room = min(max(map(width, names), default=0), _MAX_PATH_COLUMN)
    for file, name in zip(files, names, strict=True):
        counts: list[Part] = [Span("binary or large", Tone.FAINT)]
        if file["added"] is not None:
            counts = [Span(f"+{file['added']:,}", Tone.GOOD), " ", Span(f"-{file['removed']:,}", Tone.BAD)]
        yield [
            Span(f"{indent}{file['status']:9}", Tone.FAINT),
            name + " " * (max(room - width(name), 0) + 2),
            *counts,
            Span("  protected" * file["protected"], Tone.WARNING),
        ]


def show_files(change: View, indent: str = "  ", *, err: bool = False) -> None:
    say_lines(file_lines(change["files"], indent), err=err)
    say_lines(
        ((Span(f"{indent}{'commit':9}", Tone.FAINT), line) for line in change.get("commits", ())), err=err
    )


def diff_lines(patch: str) -> Iterator[Span]:
    in_header = False
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        yield Span(line.expandtabs(4), Tone.STRONG if in_header else _LINE_TONES.get(line[:1], Tone.PLAIN))


def warn_of_missing_files(diff: View) -> None:
    for path in diff["files_without_original"]:
        warn(f"the diff lacks {path}, since its content before the change is not known")


def hint_at_other_changes(change: View, command: str, *states: str) -> None:
    for other in change["other_changes"]:
        if not states or other["state"] in states:
            what = "the agent's change" if other["step"] == "work" else change_subject(other["step"])
            how = f"`reactor {command} {change['run']} --step {other['step']}`"
            hint(f"The run also has {what}: {other['words']}, {other['state']}. For that, use {how}.")
