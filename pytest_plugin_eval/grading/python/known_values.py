"""Works out which expressions in a grader's source are sure to be texts, paths or iterators."""

from __future__ import annotations

import ast
import inspect
from enum import Enum, auto
from types import FunctionType

from pytest_plugin_eval.grading.python.own_code import resolve


class Known(Enum):
    TEXT = auto()
    TEXTS = auto()  # a list of them
    PATH = auto()
    PATHS = auto()  # an iterator over them
    ITERATOR = auto()


_OF_A_RUN = {"last_message": Known.TEXT, "trace": Known.TEXT, "prompt": Known.TEXT, "workspace": Known.PATH}
_TEXT_TO_TEXT = ("lower", "upper", "casefold", "strip", "lstrip", "rstrip", "replace", "removeprefix")
_METHODS = {
    **{(Known.TEXT, name): Known.TEXT for name in (*_TEXT_TO_TEXT, "removesuffix", "join")},
    **{(Known.TEXT, name): Known.TEXTS for name in ("split", "rsplit", "splitlines", "partition")},
    **{(Known.PATH, name): Known.PATH for name in ("joinpath", "resolve", "with_name", "with_suffix")},
    **{(Known.PATH, name): Known.PATHS for name in ("glob", "rglob", "iterdir")},
}
# These names mean the same in every library that has them. `glob` and `find` do not.
_ANY_METHODS = {
    "read_text": Known.TEXT,
    **dict.fromkeys(("finditer", "iglob", "rglob", "iterdir", "iterfind", "itertext"), Known.ITERATOR),
}
_BUILT_INS = {
    "str": Known.TEXT,
    **dict.fromkeys(("filter", "map", "zip", "enumerate", "reversed"), Known.ITERATOR),
}
_ITEMS = {Known.TEXTS: Known.TEXT, Known.PATHS: Known.PATH}


class KnownValues:
    """The expressions of one function. Whatever is in doubt is None."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef) -> None:
        self._function = function
        self._nodes = list(ast.walk(node))

    def of(self, value: ast.expr, seen: frozenset[str] = frozenset()) -> Known | None:
        """`seen` are the variables that are being worked out."""
        match value:
            case ast.Constant(value=str()) | ast.JoinedStr():
                return Known.TEXT
            case ast.GeneratorExp():
                return Known.ITERATOR
            case ast.Attribute(value=ast.Name(id="run"), attr=name):
                return _OF_A_RUN.get(name)
            case (
                ast.Attribute(attr="last_message")
                | ast.Attribute(value=ast.Call(func=ast.Attribute(attr="exec")), attr="stdout" | "stderr")
            ):
                return Known.TEXT
            case ast.BinOp(left=left, op=ast.Div()) if self.of(left, seen) is Known.PATH:
                return Known.PATH
            case ast.Subscript(value=whole, slice=index):
                known = self.of(whole, seen)
                if known is Known.TEXTS and isinstance(index, ast.Constant | ast.UnaryOp):
                    return Known.TEXT
                return known if known is Known.TEXT else None
            case ast.Call():
                return self._of_call(value, seen)
            case ast.Name(id=name) if name not in seen:
                return self._of_variable(name, seen | {name})
        return None

    def _of_call(self, call: ast.Call, seen: frozenset[str]) -> Known | None:
        if isinstance(call.func, ast.Name) and self._bindings(call.func.id):
            return None
        callee = resolve(call.func, self._function)
        if inspect.isgeneratorfunction(callee) or getattr(callee, "__module__", None) == "itertools":
            return Known.ITERATOR
        match call.func:
            case ast.Name(id=name) if callee is None:
                return _BUILT_INS.get(name)
            case ast.Attribute(value=owner, attr=name):
                known = self.of(owner, seen)
                if known:
                    return _METHODS.get((known, name), _ANY_METHODS.get(name))
                return _ANY_METHODS.get(name)
        return None

    def _of_variable(self, variable: str, seen: frozenset[str]) -> Known | None:
        """What every assignment and loop agrees on."""
        found = []
        for node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name == variable:
                    found.append(self.of(value, seen))
                case (
                    ast.For(target=ast.Name(id=name), iter=items)
                    | ast.comprehension(target=ast.Name(id=name), iter=items)
                ) if name == variable:
                    known = self.of(items, seen)
                    found.append(_ITEMS.get(known) if known else None)
        if len(found) == self._bindings(variable) and len(set(found)) == 1:
            return found[0]
        return None

    def _bindings(self, variable: str) -> int:
        """How many places in the function give this name a value."""
        count = 0
        for node in self._nodes:
            match node:
                case (
                    ast.Name(id=name, ctx=ast.Store())
                    | ast.arg(arg=name)
                    | ast.FunctionDef(name=name)
                    | ast.alias(asname=str(name))
                    | ast.alias(name=name)
                    | ast.MatchAs(name=str(name))
                ) if name == variable:
                    count += 1
        return count
