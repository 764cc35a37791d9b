"""Finds mistakes in a script that a grader brought along for `run.exec`."""

from __future__ import annotations

import re
import symtable
from collections.abc import Iterator

from pytest_plugin_eval.errors import UserError

_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined")
_TAKES_NAMES_FROM_THE_RUN = re.compile(r"import\s*\*|(?<![\w.])(exec|globals|vars|locals)\(|builtins")


def check_own_script(name: str, text: str, output: str) -> None:
    """Raises `UserError` if the command, which printed `output`, would have failed on any run's work."""
    try:
        symbols = list(_symbols_in(symtable.symtable(text, name, "exec")))
    except SyntaxError as error:
        raise UserError(f"the grader's own {name}:{error.lineno} does not parse: {error.msg}") from None
    if _TAKES_NAMES_FROM_THE_RUN.search(text):
        return
    used = {each.get_name() for each in symbols if each.is_referenced()}
    defined = {
        each.get_name() for each in symbols if each.is_local() or each.is_assigned() or each.is_imported()
    }
    for undefined in _UNDEFINED.findall(output):
        if undefined in used - defined:
            raise UserError(f"the grader's own {name} uses {undefined}, but does not define or import it")


def _symbols_in(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _symbols_in(child)
