"""Tells whether a hook's Python or JavaScript does its work another way once it finds a program absent.

A form that is not understood has no fallback.
"""

from __future__ import annotations

import ast
import re
import shutil
from collections.abc import Iterator, Sequence

from pytest_plugin_eval.agent.scripts.caught_errors import BLOCK, SHORT_TRY, holds, parse, tries_around

_TELLS = r"print|json\.dump|sys\.std\w+\.write|_?(log|warn|debug)\w*(\..+)?"
_EXITS = r"sys\.exit|os\._exit|exit|SystemExit"
_DOES_NO_WORK = re.compile(rf"{_TELLS}|{_EXITS}")
_IDLE_JAVASCRIPT = re.compile(r"//.*|/\*[\s\S]*?\*/|\b(console\.\w+|process\.(exit|std\w+\.write))\(.*")
_STATEMENT = rf"{BLOCK}|[^{{}}\n;]+"
_OR_ELSE = r"(?: *\?[^:\n]+: *|\) *return [^;\n]+;?\s*return )"
_CANDIDATES = re.compile(r"\[([^][]{1,300})\]")
# Before an array that is the words of one command, or a list of what must all be there.
_NO_CHOICE = re.compile(r"([(,]|(requir|need|dep|missing)\w* *=)\s*$", re.IGNORECASE)
_MAX_CALLERS = 20
_LEAVING = (ast.Return, ast.Continue, ast.Break)


def has_fallback(name: str, code: str, line: int, path: str) -> bool:
    """`line` is where Python looked for the program in vain. Node tells no line."""
    tree = parse(code)
    if tree is None or not line:
        chooses_a_name = re.search(rf"""{re.escape(name)}["'`]\){_OR_ELSE}["'`]\w""", code)
        if chooses_a_name or _is_one_of_several_tried(name, code, path):
            return True
        return any("(" in _IDLE_JAVASCRIPT.sub("", block) for block in _javascript_for_absence(name, code))
    for each in [line, *_callers_that_name(name, tree, line)[:_MAX_CALLERS]]:
        if any(_works(block, path) for block in _blocks_for_absence(tree, each, name)):
            return True
    return False


def _is_one_of_several_tried(name: str, javascript: str, path: str) -> bool:
    """Whether an array has its name and an installed program's, of which one will do."""
    for array in _CANDIDATES.finditer(javascript):
        names = re.findall(r"""["'`]([\w.-]+)["'`]""", array[1])
        is_no_choice = _NO_CHOICE.search(javascript[max(0, array.start() - 60) : array.start()])
        if name in names and not is_no_choice and any(shutil.which(each, path=path) for each in names):
            return True
    return False


def _javascript_for_absence(name: str, code: str) -> Iterator[str]:
    quoted = rf"""["'`](?:command -v |which )?{re.escape(name)}["'` ]"""
    call = rf"[\w.]+\([^()\n]*{quoted}[^()\n]*\)"
    tested = "|".join([call, *re.findall(rf"\b(\w+) = {call}", code)])
    has_failed = rf"!(?:{tested})|(?:{tested})\.(?:error|status\s*!==?\s*0)"
    yield from re.findall(rf"\bif\s*\((?:{has_failed})\)\s*({_STATEMENT})", code)
    has_worked = rf"(?:{tested})(?:\.status\s*===?\s*0)?"
    yield from re.findall(rf"\bif\s*\({has_worked}\)\s*(?:{_STATEMENT});?\s*else\s*({_STATEMENT})", code)
    yield from re.findall(rf"{call}\s*(?:\|\||\?\?|\?[^:\n]+:)(.*)", code)
    for block in SHORT_TRY.finditer(code):
        if re.search(quoted, block[1]):
            yield block[2]


def _callers_that_name(name: str, tree: ast.Module, line: int) -> list[int]:
    """The lines that call this line's function, and so may act on what it found."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and holds(node, line)]
    if not functions:
        return []
    calls = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == functions[-1].name:
            calls.append(node)
    naming = [call for call in calls if name in ast.unparse(call)]
    return [call.lineno for call in naming or calls]


def _blocks_for_absence(tree: ast.Module, line: int, name: str) -> Iterator[Sequence[ast.AST]]:
    """What may run if the call on this line finds nothing, or raises for that."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and holds(node, line):
            names.add(ast.unparse(node.targets[0]))

    def is_tested(value: ast.expr) -> bool:
        match value:
            case ast.NamedExpr(value=inner):
                return is_tested(inner)
            case ast.BoolOp(op=ast.And(), values=parts):
                return any(
                    is_tested(part) for part, is_negated in map(_tested_value, parts) if not is_negated
                )
            case ast.Call():
                return value.lineno == line
        return isinstance(value, ast.Name | ast.Attribute) and ast.unparse(value) in names

    for node, rest in _nodes_with_rest(tree):
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) and is_tested(node.values[0]):
            yield node.values[1:]
        if not isinstance(node, ast.If | ast.IfExp):
            continue
        value, is_negated = _tested_value(node.test)
        if isinstance(node, ast.IfExp):
            if is_tested(value):
                yield [node.body if is_negated else node.orelse]
        elif is_tested(value):
            if_found, if_absent = (node.orelse, node.body) if is_negated else (node.body, node.orelse)
            yield if_absent
            yield _defaults_replaced_by(if_found, tree)
            if if_found and isinstance(if_found[-1], _LEAVING):
                yield rest
    for block in tries_around(tree, line)[-1:]:
        handlers = [each for each in block.handlers if _may_catch_absence(each)]
        yield from (handler.body for handler in handlers[:1])
        if not handlers or not isinstance(handlers[0].body[-1], ast.Pass | ast.Continue):
            continue
        if any(isinstance(node, _LEAVING) for node in ast.walk(block.body[-1])):
            if isinstance(handlers[0].body[-1], ast.Continue):
                yield _listed_beside(name, tree)  # a loop tries the next command
            yield from (rest for node, rest in _nodes_with_rest(tree) if node is block)


def _defaults_replaced_by(block: Sequence[ast.stmt], tree: ast.Module) -> list[ast.AST]:
    """The earlier assignments to the variables that the block sets, if that is all it does."""
    targets = [ast.unparse(each.targets[0]) for each in block if isinstance(each, ast.Assign)]
    if not targets or len(targets) < len(block):
        return []
    earlier = [
        node for node in ast.walk(tree) if isinstance(node, ast.Assign) and node.lineno < block[0].lineno
    ]
    return [node for node in earlier if ast.unparse(node.targets[0]) in targets]


def _listed_beside(name: str, tree: ast.Module) -> list[ast.AST]:
    """The items of each list or tuple that has the program, or a command that starts it."""
    items: list[ast.AST] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.List | ast.Tuple) and name in map(_program_in, node.elts):
            items += node.elts
    return items


def _nodes_with_rest(tree: ast.Module) -> Iterator[tuple[ast.AST, Sequence[ast.AST]]]:
    """Each node, and the statements that follow it in its block."""
    for parent in ast.walk(tree):
        for _, value in ast.iter_fields(parent):
            children = value if isinstance(value, list) else [value]
            for index, child in enumerate(children):
                if isinstance(child, ast.If | ast.IfExp | ast.Try | ast.BoolOp):
                    yield child, children[index + 1 :]


def _may_catch_absence(handler: ast.ExceptHandler) -> bool:
    names = ast.unparse(handler.type) if handler.type else "Exception"
    return bool(re.search(r"FileNotFoundError|OSError|\bException\b", names))


def _tested_value(test: ast.expr) -> tuple[ast.expr, bool]:
    """What a test looks at, and whether the test is true if that found nothing."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=value):
            return value, True
        case ast.Compare(left=value, ops=[operator], comparators=[ast.Constant(value=None)]):
            return value, isinstance(operator, ast.Is | ast.Eq)
        case ast.Compare(
            left=ast.Attribute(value, "returncode"), ops=[operator], comparators=[ast.Constant(0)]
        ):
            return value, isinstance(operator, ast.NotEq)
    return test, False


def _works(block: Sequence[ast.AST], path: str) -> bool:
    """Whether it chooses an installed program, or calls anything other than to say why it stops."""
    for node in block:
        if isinstance(node, ast.Call):
            if not _DOES_NO_WORK.fullmatch(ast.unparse(node.func)):
                return True
        elif isinstance(node, ast.Assign):
            if _works([node.value], path):
                return True
        elif isinstance(node, ast.Constant | ast.List | ast.Tuple | ast.Attribute | ast.Subscript):
            program = _program_in(node)
            if program.startswith(("sys.executable", "os.environ")) or shutil.which(program, path=path):
                return True
        elif not isinstance(node, ast.Dict | ast.JoinedStr) and _works(
            list(ast.iter_child_nodes(node)), path
        ):
            return True
    return False


def _program_in(node: ast.AST) -> str:
    """The first word of a command such as `["grep", "-r"]`, or the text of any other expression."""
    match node:
        case ast.List(elts=[first, *_]) | ast.Tuple(elts=[first, *_]):
            return _program_in(first)
        case ast.Constant(value=str(word)) if "\0" not in word:
            return word
    return ast.unparse(node)
