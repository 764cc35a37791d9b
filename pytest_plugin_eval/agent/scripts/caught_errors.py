"""Tells code that has a plan for a missing program or module from code that catches every error."""

from __future__ import annotations

import ast
import re

_IMPORT_ERRORS = "ImportError|ModuleNotFoundError"
BLOCK = r"\{(?:[^{}]|\{[^{}]*\})*\}"
SHORT_TRY = re.compile(rf"\btry\s*({BLOCK})\s*catch\s*(?:\(\w*\))?\s*({BLOCK})")
_PROGRAM_ERRORS = "FileNotFoundError|OSError|IOError"


def expects_missing_program(code: str, line: int) -> bool:
    """Whether the call on this line is within code that catches the error of a missing program by name."""
    tree = parse(code)
    if tree is None:  # it is JavaScript, or for a later Python
        return bool(re.search(r"FileNotFoundError|ENOENT|(?<!console)\.error\b|on\(.error", code))
    return any(_catches_missing_program(tree, each) for each in _with_callers(tree, line))


def _with_callers(tree: ast.Module, line: int) -> list[int]:
    """The line, those that call its function, those that call theirs, and so on."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    lines = [line]
    for each in lines:  # it grows meanwhile
        if tries_around(tree, each):  # the error may get no further
            continue
        names = {function.name for function in functions if holds(function, each)}
        for call in calls:
            if ast.unparse(call.func).rpartition(".")[2] in names and call.lineno not in lines:
                lines.append(call.lineno)
    return lines


def _catches_missing_program(tree: ast.Module, line: int) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.With) and holds(node, line):
            managers = "\n".join(map(ast.unparse, node.items))
            if re.search(rf"suppress\(.*({_PROGRAM_ERRORS})", managers):
                return True
    return any(_names(block, _PROGRAM_ERRORS) for block in tries_around(tree, line))


def holds(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or 0)


def gives_up_by_accident(python: str, line: int) -> bool:
    """Whether the import on this line fails into a handler for any error, which leaves the work undone."""
    tree = parse(python)
    if tree is None:
        return False
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    if all(node.lineno != line for node in imports):
        return False
    blocks = tries_around(tree, line)
    if any(_names(block, _IMPORT_ERRORS) for block in blocks):
        return False
    if not blocks:  # a caller caught it
        return not re.search(_IMPORT_ERRORS, python)
    handlers = "\n".join(map(ast.unparse, blocks[-1].handlers))
    return bool(re.search(r"exit\(|SystemExit", handlers)) or _is_all_that_runs(blocks[-1], tree)


def gives_up_without_package(javascript: str, name: str) -> bool:
    """As `gives_up_by_accident`. A `catch` names no error, so a plan is a `try` of its own that goes on."""
    quoted = rf"""["'`]{re.escape(name)}["'`]"""
    call = re.compile(rf"\b(require\(|import\(?|from)\s*{quoted}")
    if not call.search(javascript) or "MODULE_NOT_FOUND" in javascript:
        return False
    handler = re.search(rf"\bimport\(\s*{quoted}\s*\)\s*\.catch\((.*)", javascript)
    if handler:
        return "exit(" in handler[1]
    for block in SHORT_TRY.finditer(javascript):
        if call.search(block[1]):
            does_nothing = not re.sub(r"//.*|/\*.*?\*/|console\.error\(.*\)", "", block[2]).strip("{}; \n")
            rest = re.sub(r"process\.exit\(\d*\)", "", javascript[block.end() :])
            return "exit(" in block[2] or (does_nothing and not rest.strip("; \n"))
    return True  # it was caught along with the hook's work


def _is_all_that_runs(block: ast.Try, tree: ast.Module) -> bool:
    """Whether nothing comes after it, and its handlers do no work."""
    statements = [statement for handler in block.handlers for statement in handler.body]
    return block is tree.body[-1] and all(isinstance(statement, ast.Pass) for statement in statements)


def parse(python: str) -> ast.Module | None:
    try:
        return ast.parse(python)
    except (SyntaxError, ValueError):
        return None


def tries_around(tree: ast.Module, line: int) -> list[ast.Try]:
    """The outermost comes first."""
    blocks = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.lineno <= line <= (node.body[-1].end_lineno or 0):
            blocks.append(node)
    return blocks


def _names(block: ast.Try, errors: str) -> bool:
    return any(handler.type and re.search(errors, ast.unparse(handler.type)) for handler in block.handlers)
