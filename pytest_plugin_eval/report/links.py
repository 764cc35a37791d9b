"""The addresses of cases and runs in the page. They go by name, so they outlast a change of order."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from pytest_plugin_eval.results.document import CaseResult

_LONGEST_NAME = 80


class Links:
    """Gives each case and each set an anchor, as in `case-refund`, and its runs `case-refund/with-2`."""

    def __init__(self, cases: Sequence[CaseResult]) -> None:
        self._names = Counter(case.name for case in cases)

    def anchor(self, case: CaseResult, run_label: str = "") -> str:
        name = re.sub(r"[^\w.-]+", "-", case.name)[:_LONGEST_NAME].strip("-")
        if self._names[case.name] > 1:
            name += "~" + _short_hash(case.id)
        elif name != case.name:  # `a b` and `a/b` must not get the same anchor
            name += "~" + _short_hash(case.name)
        if run_label:
            return f"case-{name}/{run_label}"
        return f"case-{name}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
