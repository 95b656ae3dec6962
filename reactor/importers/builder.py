"""The rule file that an importer builds. Only rules that load get into it."""

import re
from dataclasses import dataclass

from reactor.rules.dump import dump_document
from reactor.rules.loading.loader import load_data
from reactor.rules.names import name_from
from reactor_core.event import Json

_MAX_NAME_LENGTH = 48
_TEMPLATE_MARK = re.compile(r"\{[{%#]")


@dataclass(frozen=True, slots=True)
class ImportResult:
    """The text of an imported rule file, and what the user should know about it."""

    yaml_text: str
    rules: list[str]
    """The names of the rules in `yaml_text`."""
    left_out: list[str]
    """A sentence for each thing that was dropped, or that now works in another way."""


class RuleFileBuilder:
    """Collects rules and notes, and writes them as one YAML file."""

    def __init__(self, heading: str) -> None:
        self._heading = heading
        self._rules: dict[str, str] = {}
        self._last_numbers: dict[str, int] = {}
        self._left_out: list[str] = []
        self._notes: dict[str, list[str]] = {}

    def add(self, origin: str, title: str, keys: dict[str, Json], notes: list[str]) -> None:
        """Adds a rule under a free name near `title`, or says why the one at `origin` cannot be imported."""
        name = stem = name_from(title.lower()[:_MAX_NAME_LENGTH]).strip("-.") or "rule"
        number = self._last_numbers.get(stem, 1)
        while name in self._rules:
            number += 1
            name = f"{stem}-{number}"
        document = {"name": name, **keys}
        if problems := load_data(document).problems:
            self.refuse(origin, "; ".join(map(str, problems)))
            return
        self._last_numbers[stem] = number
        self._rules[name] = dump_document([document])
        for note in dict.fromkeys(notes):
            self._notes.setdefault(note, []).append(name)

    def refuse(self, origin: str, reason: str) -> None:
        self._left_out.append(f"{origin}: not imported: {reason}")

    def finish(self) -> ImportResult:
        noted = (f"{', '.join(names)}: {note}" for note, names in self._notes.items())
        left_out = [_printable(line) for line in (*self._left_out, *noted)]
        comments = [*self._heading.splitlines(), *(f"- {line}" for line in left_out)]
        header = "".join(f"# {line}\n" for line in comments)
        return ImportResult("\n".join([header, *self._rules.values()]), list(self._rules), left_out)


def without_empty(**keys: Json) -> dict[str, Json]:
    """The keys whose values are not empty."""
    return {key: value for key, value in keys.items() if value not in (None, "", [], {})}


def escape_template(text: str) -> str:
    """A template that gives exactly `text`."""
    if not _TEMPLATE_MARK.search(text):
        return text
    # Splitting the word keeps text that holds the closing tag from ending the block.
    return "{% raw %}" + text.replace("endraw", "end{% endraw %}{% raw %}raw") + "{% endraw %}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
