"""Finds mistakes in a script that a grader brought along for `run.exec`."""

from __future__ import annotations

import difflib
import json
import re
import symtable
import sys
from collections.abc import Iterator

from pytest_plugin_eval.errors import UserError

_SHORTEST_TELLING_LINE = 8
_IMPORT = re.compile(r"(import|from) [\w.]+( import [\w, ]+)?$")
_MODULES = {*sys.stdlib_module_names, "pytest", "Path"}
_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined")
_TAKES_NAMES_FROM_THE_RUN = re.compile(r"import\s*\*|(?<![\w.])(exec|globals|vars|locals)\(|builtins")


def holds_the_runs_code(text: str, trace: str) -> bool:
    """Whether a line of the script is in the trace, as when a grader saves a reply and adds its asserts."""
    lines = {line.strip() for line in text.splitlines()}
    telling = [line for line in lines if len(line) >= _SHORTEST_TELLING_LINE and not _IMPORT.match(line)]
    return not telling or any(json.dumps(line, ensure_ascii=False)[1:-1] in trace for line in telling)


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
        # Any other name may be that of a function which the run's code was to bring.
        is_a_slip = undefined in _MODULES or difflib.get_close_matches(undefined, defined, cutoff=0.8)
        if undefined in used - defined and is_a_slip:
            raise UserError(f"the grader's own {name} uses {undefined}, but does not define or import it")


def _symbols_in(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from table.get_symbols()
    for child in table.get_children():
        yield from _symbols_in(child)
