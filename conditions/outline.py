"""The verdicts on one reading as a tree, and which of them are the reason that it did not match."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from conditions.evaluate import join_results
from conditions.nodes import Join, Leaf, Node, leaves
from conditions.verdict import RESULT_WORDS, Verdict

_GROUP_WORDS = {Join.ALL: "all of these", Join.ANY: "any of these", Join.NOT: "not all of these"}
_MAX_CAUSES = 3


class OutlineLine(NamedTuple):
    """A condition or a group. A group's members follow it, one level deeper."""

    node: Node
    depth: int
    result: bool | None
    wanted: bool
    """The result that a match needs of it: False under a `not`."""
    is_cause: bool
    """It went against the match, and so did every group above it."""
    verdict: Verdict | None

    @property
    def ok(self) -> bool | None:
        """Whether it speaks for a match. None if it is unknown, or did no harm."""
        if self.result is self.wanted:
            return True
        return False if self.is_cause and self.result is not None else None

    @property
    def text(self) -> str:
        if isinstance(self.node, Leaf):
            assert self.verdict
            return self.verdict.text
        negates_one = self.node.join is Join.NOT and len(self.node.members) == 1
        return f"{'not this' if negates_one else _GROUP_WORDS[self.node.join]}: {RESULT_WORDS[self.result]}"


def outline(nodes: Sequence[Node], verdicts: Sequence[Verdict]) -> list[OutlineLine]:
    """`verdicts` are those of all leaves in order, or none if nothing was judged."""
    if not verdicts:
        return []
    matched = join_results(nodes, (verdict.result for verdict in verdicts))
    return list(
        _lines(nodes, verdicts, depth=0, wanted=True, failed=matched is not True, unknown=matched is None)
    )


def why_unmatched(lines: Sequence[OutlineLine]) -> str:
    """The first few conditions that kept the reading from matching."""
    causes = [line for line in lines if line.is_cause and line.verdict][:_MAX_CAUSES]
    return "; ".join(
        f"a condition under `not` holds: {line.text}" if line.result else line.text for line in causes
    )


def _lines(
    nodes: Sequence[Node],
    verdicts: Sequence[Verdict],
    *,
    depth: int,
    wanted: bool,
    failed: bool,
    unknown: bool,
) -> Iterator[OutlineLine]:
    """`failed` says that the group around `nodes` is a cause, and `unknown` that its result is unknown."""
    end = 0
    for node in nodes:
        start, end = end, end + sum(1 for _ in leaves([node]))
        own = verdicts[start:end]
        result = join_results([node], (verdict.result for verdict in own))
        is_cause = failed and result is not wanted and (result is not None or unknown)
        yield OutlineLine(node, depth, result, wanted, is_cause, own[0] if isinstance(node, Leaf) else None)
        if not isinstance(node, Leaf):
            inner = wanted is not (node.join is Join.NOT)
            yield from _lines(
                node.members, own, depth=depth + 1, wanted=inner, failed=is_cause, unknown=result is None
            )
