"""The judged checks of a row that only a run with the plugin can meet. Counting them would inflate Δ."""

from __future__ import annotations

import re

from pytest_plugin_eval.suite.rows.dialects import WrittenRow

_NAMES_PART_OF_THE_PLUGIN = re.compile(r"expected_(scripts?|skills|(sub)?agents?|references?)")
# As in "The agent read the pdf SKILL.md before acting". After "and", "or" or a comma comes other work.
_READS_THE_SKILL = re.compile(
    r"((the )?(agent|model|assistant) )?(reads?|load(s|ed)|consult(s|ed)|open(s|ed)) "
    r"(\S+ ){0,3}\S*SKILL\.md\b(?!.*(\band\b|\bor\b|[,;]))",
    re.IGNORECASE,
)


def needs_the_plugin(row: WrittenRow, key: str, entry: object) -> bool:
    """Whether this entry under this key asks for a part of the plugin. When in doubt, it does not."""
    if _NAMES_PART_OF_THE_PLUGIN.fullmatch(key):
        return True
    sentence = entry.get("text") if isinstance(entry, dict) else entry
    if not isinstance(sentence, str) or not _READS_THE_SKILL.match(sentence):
        return False
    # The task may itself be about a SKILL.md, which both arms are given.
    return "SKILL.md" not in f"{row.prompt} {row.fields.get('files')}"
