"""Questions about a syntax tree that can be answered without knowing what its names stand for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

_CHECKING_CALL = re.compile(r"assert|fail$|raises$|skip$|^check$", re.IGNORECASE)


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but not into the functions and classes that are defined inside."""
    yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from walk(child)


def is_explicit_check(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert | ast.Raise) or bool(_CHECKING_CALL.search(called_name(node)))


def mentions(node: ast.AST, variable: str) -> bool:
    return any(isinstance(each, ast.Name) and each.id == variable for each in ast.walk(node))


def catches(node: ast.AST) -> bool:
    """Whether this is a block that handles or expects an exception."""
    if isinstance(node, ast.With):
        return any(re.search("raises|warns", ast.unparse(item), re.IGNORECASE) for item in node.items)
    return isinstance(node, ast.Try) and bool(node.handlers)


def called_name(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", "") or getattr(node.func, "id", "")


def choices(value: ast.expr) -> list[ast.expr]:
    """The expressions that `a if b else c`, `a and b` or `a or b` can give."""
    if isinstance(value, ast.IfExp):
        return [*choices(value.body), *choices(value.orelse)]
    if isinstance(value, ast.BoolOp):
        found = []
        for each in value.values:
            found += choices(each)
        return found
    return [value]


def opening_text(value: ast.expr) -> str:
    """The literal text with which an expression begins, if any."""
    match value:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            opening = opening_text(first)
            return opening and f"{opening}…"
    return ""


def is_int(value: ast.expr) -> bool:
    """Whether an expression is sure to give an int that is no bool."""
    match value:
        case ast.Constant(value=constant):
            return type(constant) is int
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return is_int(operand)
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), left=left, right=right):
            return is_int(left) and is_int(right)
        case ast.Attribute(attr="returncode"):
            return True
        case ast.Call(func=ast.Name(id="sum"), args=[ast.GeneratorExp(elt=each) | ast.ListComp(elt=each)]):
            return isinstance(each, ast.Compare) or is_int(each)
        case ast.Call(func=ast.Name(id="round"), args=[_], keywords=[]):
            return True
    return called_name(value) in ("len", "int", "count")


def is_float_out_of_range(value: ast.expr) -> bool:
    """Whether an expression is a literal float below 0 or above 1."""
    match value:
        case ast.Constant(value=float(number)):
            return number > 1
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=float(number))):
            return number > 0
    return False


def _has_break(loop: ast.AST) -> bool:
    return any(isinstance(node, ast.Break) for node in walk(loop))


def always_leaves(block: list[ast.stmt]) -> bool:
    """Whether the end of a block is never reached."""
    if not block:
        return False
    match block[-1]:
        case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return True
        case ast.Expr(value=call):
            return called_name(call) in ("fail", "skip")
        case ast.If(body=body, orelse=otherwise):
            return always_leaves(body) and always_leaves(otherwise)
        case ast.With(body=body, items=items):
            if any(called_name(item.context_expr) == "suppress" for item in items):
                return False
            if catches(block[-1]):
                return isinstance(body[-1], ast.Return)  # it swallows an exception
            return always_leaves(body)
        case ast.Match(cases=[*_, ast.match_case(pattern=ast.MatchAs(pattern=None), guard=None)] as cases):
            return all(always_leaves(each.body) for each in cases)
        case ast.While(test=ast.Constant(value=True)):
            return not _has_break(block[-1])
        case ast.For(orelse=otherwise) | ast.While(orelse=otherwise):
            return always_leaves(otherwise) and not _has_break(block[-1])
        case ast.Try(body=body, orelse=otherwise, handlers=handlers):
            return always_leaves(body + otherwise) and all(always_leaves(each.body) for each in handlers)
    return False
