"""Leaves out of a hook's imports the functions and constants that the hook never comes to."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_plugin_eval.agent.scripts.started import Script

_STATEMENT_START = re.compile(r"^(?=[A-Za-z_$@(])", re.MULTILINE)
_DEFINITION = re.compile(
    r"(?:export )?(?:async )?(?:function\*?|def|class) +([\w$]+)"
    r"|(?:export )?(?:(?:const|let|var) +)?([\w$]+)(?:: [^=\n]+)? = "
    r"(?:[\[{'\"`]|(?:async )?(?:function|\([^()]*\) =>))"
)
_ONLY_PASSES_NAMES_ON = re.compile(
    r"import (?!\()|from |export [{*](?![^}]*default)|module\.exports = \{[^()]*$|exports\.(\w+) = \1;"
)
_IMPORTED_NAMES = re.compile(
    r"\bimport (\([^()]*\)|[^{}\n]*\{[^{}]*\}|.*)|(\{[^{}]*\})\s*=[^=]"
    r"|\b(\w+) = .{0,40}\b(?:import|require)\(|\.then\((?:async )?\(?(\w+|\{[^{}]*\})"
)
_RENAMED = re.compile(r"([\w$]+)( as |: )([\w$]+)")
_COMMENT = re.compile(r"^[ \t]*(?://|#|/?\*).*", re.MULTILINE)
_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_MEMBER = re.compile(r"""(\b\w+|\))(?:\??\.|\[["'])(?=([A-Za-z_$][\w$]*))""")  # after its owner
_OWN_MEMBER = re.compile(r"(?<=[\w?])\.[\w$]+")
_KEY_OF_A_VALUE = re.compile(r"[{,]\s*[\w$]+: (?=true|false|null|[\d'\"`\[{]|\w+[.(])")


def without_unused_code(scripts: Sequence[Script]) -> list[Script]:
    """The same scripts, but each import has only the part that may be used."""
    imports = [script for script in scripts if _is_imported(script)]
    started = [script for script in scripts if not _is_imported(script)]
    used = _used_parts(frozenset(each.text for each in started), frozenset(each.text for each in imports))
    return [*started, *(replace(script, text=used.get(script.text, "")) for script in imports)]


@functools.lru_cache(maxsize=4)  # every run asks again, and a large plugin takes half a second
def _used_parts(started: frozenset[str], imports: frozenset[str]) -> dict[str, str]:
    """A file's text stands for the file. Its top-level definition is used if used code could mean it.

    Code in another file could, if that file imports the name or takes it from a module that it imports.
    """
    due = [(file, file) for file in started]  # each piece of used code, after its file
    unused: dict[str, dict[str, str]] = defaultdict(dict)  # definitions, by name and file
    originals: dict[str, set[str]] = defaultdict(set)  # names, by the alias that they are passed on under
    for file in imports:
        for statement in _statements(file):
            definition = _DEFINITION.match(statement)
            if definition:
                by_file = unused[definition[1] or definition[2]]
                by_file[file] = by_file.get(file, "") + statement
            elif _ONLY_PASSES_NAMES_ON.match(statement):
                for first, word, second in _RENAMED.findall(statement):
                    alias, original = (second, first) if word == " as " else (first, second)
                    originals[alias].add(original)
            else:
                due.append((file, statement))
    imported = {file: _imported_names(file) for file in started | imports}
    used: dict[str, str] = defaultdict(str)
    while due:
        file, code = due.pop()
        used[file] += code
        names, of_any_file = _names_in(code, imported[file])
        for alias in originals.keys() & (names | of_any_file):
            due += [(file, f"\nrequire().{original}\n") for original in originals.pop(alias)]
        for name in unused.keys() & of_any_file:
            due += unused.pop(name).items()
        for name in unused.keys() & names:
            if file in unused[name]:
                due.append((file, unused[name].pop(file)))
    return used


def _names_in(code: str, imported: set[str]) -> tuple[set[str], set[str]]:
    """The names that this code uses, and those that may come from another file."""
    names = set(_NAME.findall(_OWN_MEMBER.sub("", _KEY_OF_A_VALUE.sub(" ", code))))
    members = {name for owner, name in _MEMBER.findall(code) if owner == ")" or owner in imported}
    return names, members | (names if "*" in imported else names & imported)


def _is_imported(script: Script) -> bool:
    return script.language == "other" and script.parent is not None and script.parent.language == "other"


def _imported_names(code: str) -> set[str]:
    """With `*` for Python's import of every name."""
    names: set[str] = set()
    for groups in _IMPORTED_NAMES.findall(code):
        found = "".join(groups).strip()
        names.update(["*"] if found == "*" else _NAME.findall(found))
    return names


def _statements(code: str) -> Iterator[str]:
    """Those that begin at the margin. A decorator stays with what follows it, since it may register that."""
    decorators = ""
    for statement in _STATEMENT_START.split(_COMMENT.sub("", code)):
        if statement.startswith("@"):
            decorators += statement
        else:
            yield decorators + statement
            decorators = ""
