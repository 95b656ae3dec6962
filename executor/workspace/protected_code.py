"""Puts back the tests inside a Rust source file, and the `test` settings inside a Vite configuration."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from executor.workspace.protected_spans import Edit, Span, apply_edits, edits_to_restore

if TYPE_CHECKING:
    from tree_sitter import Node

# `#[cfg(test)]`, `#[cfg(all(unix, test))]`, `#[test]`, `#[tokio::test]`, `#[rstest]` and the like.
_TEST_ATTRIBUTE = (
    rb"#!?\[\s*(?:cfg\s*\(\s*(?:all\s*\((?:(?:[^()]|\([^()]*\))*,)?\s*)?test\s*[,)]"
    rb"|(?:\w+::)*(?:test|rstest|test_case|quickcheck|wasm_bindgen_test)\s*[(\]])"
)
_FILE_CONDITION = rb"(?m)^#!\[\s*cfg\s*\(.*"


class _Module(NamedTuple):
    """The test items directly inside a Rust module, and the offset at which more can be added."""

    tests: list[Span]
    end: int


def restore_rust(before: bytes, after: bytes) -> bytes:
    first_old, first_new = re.search(_TEST_ATTRIBUTE, before), re.search(_TEST_ATTRIBUTE, after)
    if not first_old and not first_new:
        return after
    if first_old:
        # A condition on the whole file makes all of it test code, or can turn all of its tests off.
        conditions = re.findall(_FILE_CONDITION, before)
        if first_old[0].startswith(b"#!") or conditions != re.findall(_FILE_CONDITION, after):
            return before
    # The first item's span must start with a newline too, or it could be put back into a line comment.
    old_text, new_text = b"\n" + before, b"\n" + after
    try:
        old, new = _rust_modules(old_text), _rust_modules(new_text)
    except ValueError:
        # To repair a syntax error above the tests is a true fix.
        if first_old and first_new and before[first_old.start() :] == after[first_new.start() :]:
            return after
        raise
    if any(module.tests and path not in new for path, module in old.items()):
        return before
    edits: list[Edit] = []
    for path, module in new.items():
        wanted = old[path].tests if path in old else []
        edits += edits_to_restore(old_text, wanted, module.tests, end=module.end)
    restored = apply_edits(new_text, edits).removeprefix(b"\n")
    return after if _without_blank_lines(restored) == _without_blank_lines(after) else restored


def restore_vite_config(before: bytes, after: bytes) -> bytes:
    if b"test" not in before and b"test" not in after:
        return after
    import tree_sitter_typescript

    roots = [_parse(data, tree_sitter_typescript.language_typescript()) for data in (before, after)]
    if any(root.has_error for root in roots):
        raise ValueError("the file is not valid TypeScript")
    old, new = (list(_vitest_settings(root)) for root in roots)
    if len(old) > len(new):
        return before  # only running the file would tell which object they belong in
    return apply_edits(after, edits_to_restore(before, old, new, end=len(after)))


def _without_blank_lines(text: bytes) -> list[bytes]:
    return [line for line in text.splitlines() if line.strip()]


def _parse(data: bytes, grammar: object) -> Node:
    from tree_sitter import Language, Parser

    return Parser(Language(grammar)).parse(data).root_node


def _vitest_settings(node: Node) -> Iterator[Span]:
    """The `test` properties, with their commas, of the objects that are not inside another one."""
    for child in node.named_children:
        if child.type != "pair":
            yield from _vitest_settings(child)
        elif (child.children[0].text or b"").strip(b"\"'") == b"test":
            following = child.next_sibling
            last = following if following and following.type == "," else child
            yield Span(b"test", child.start_byte, last.end_byte)


def _rust_modules(data: bytes) -> dict[tuple[bytes, ...], _Module]:
    """The file and its inline modules, by path."""
    import tree_sitter_rust

    root = _parse(data, tree_sitter_rust.language())
    if root.is_error:
        raise ValueError("the file is not valid Rust")
    modules: dict[tuple[bytes, ...], _Module] = {}
    _read_module(root, (), modules)
    if root.has_error:
        # The grammar lags behind the language, so an error counts only if it may hide a test.
        spans = [span for module in modules.values() for span in module.tests]
        for attribute in re.finditer(_TEST_ATTRIBUTE, data):
            if not any(span.start <= attribute.start() < span.end for span in spans):
                raise ValueError("the file is not valid Rust")
    return modules


def _read_module(body: Node, path: tuple[bytes, ...], modules: dict[tuple[bytes, ...], _Module]) -> None:
    tests = []
    # An item's span starts where the last item ended, so that it holds its attributes, comments and spacing.
    start = body.start_byte + 1 if path else 0
    is_test = False
    for node in body.named_children:
        if node.type == "attribute_item":
            is_test = is_test or bool(re.match(_TEST_ATTRIBUTE, node.text or b""))
            continue
        if node.type.endswith("_comment") and (is_test or node.child_by_field_name("outer")):
            continue
        name_node = node.child_by_field_name("name")
        name = (name_node and name_node.text) or b""
        if node.type == "ERROR" or (is_test and node.children and node.children[-1].is_missing):
            raise ValueError("the file is not valid Rust")
        if is_test:
            tests.append(Span(node.type.encode() + b" " + name, start, node.end_byte))
        elif node.type == "mod_item" and (inner := node.child_by_field_name("body")):
            while (*path, name) in modules:  # one module for each platform, all of the same name
                name += b"'"
            _read_module(inner, (*path, name), modules)
        start, is_test = node.start_byte + len((node.text or b"").rstrip()), False
    modules[path] = _Module(tests, start)
