"""Finds a hook that ran without a secret that the project's `env` would have given it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from pytest_plugin_eval.agent.scripts.started import Script

_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
# These programs read a secret that starts with such a word, without being told its name.
_READERS = {"GH": "gh", "GITHUB": "gh", "GITLAB": "glab", "AWS": "aws"}


def secret_needed(
    names: Iterable[str],
    scripts: Sequence[Script],
    *,
    errors: Sequence[str],
    given: Collection[str],
    stand_ins: Collection[str],
) -> str | None:
    """One of the withheld `names` that these scripts use, or that the hooks' `errors` name.

    `given` are the variables that the hooks did get.
    """
    for name in names:
        has_substitute = f"EVAL_{name}" in given and any(f"EVAL_{name}" in each.text for each in scripts)
        if name in given or has_substitute:
            continue
        is_missed = any(re.search(rf"\b{name}\b", error) for error in errors)
        if is_missed or any(_uses(script, name, stand_ins) for script in scripts):
            return name
    return None


def _uses(script: Script, name: str, stand_ins: Collection[str]) -> bool:
    text = _COMMENT.sub("", script.text)
    service = name.partition("_")[0]
    reader = _READERS.get(service) if _READERS.get(service) not in stand_ins else None
    if script.language != "other":
        is_read = re.search(rf"(\$\{{?|(?i:env)\w*\W+(get\W+)?){name}\b", text)
        return bool(is_read) or any(command.program == reader for command in script.commands)
    signs = [rf"\b{name}\b", rf"\b(import|from|require)\W+{service.lower()}\b"]
    if reader:
        signs.append(rf"""["'`]{reader}["' ]""")
    return bool(re.search("|".join(signs), text))
