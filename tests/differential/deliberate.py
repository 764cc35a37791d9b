"""Where we differ from `claude plugin eval` on purpose. The docs list the same names."""

import re

_CASE = r"result\.cases\.[^.]+"
_RUN = rf"{_CASE}\.arms\.\w+\.\d+"
_VERDICT = rf"{_RUN}\.graders\.\.?[^.]+"
_TOTALS = (
    r"exit|result\.(aggregates\..*|costUsd|cases\.order|loadErrors|partial\w*|suite\.plugins\.\w+\.problem)"
)
_ADDED = {
    "result": "status scripted tokens loadErrors partialDetail coverage gates",
    r"result\.suite": "resolvedModels resolvedJudgeModel maxCostUsd grants",
    r"result\.suite\.plugins\.[^.]+": "contentHash",
    r"result\.aggregates": "meanDeltaInterval effect deltaCostUsd deltaTokens deltaSeconds",
    _CASE: "id status reasons tags plugins threshold contentHash dataHash",
    rf"{_CASE}\.aggregates": "deltaInterval effect firedRate deltaCostUsd deltaTokens deltaSeconds",
    _RUN: "number ending evidenceDir model tokens agentCostUsd agentTokens skills invoked warnings",
    _VERDICT: "judgeAnswers evidenceCut callsSeen restsOnFailedCalls",
}

# Differences in single facts: a pattern for the path in `Side.facts`, and one for the reference's value.
IN_FIELDS = {
    "added-fields": (
        "|".join(rf"{at}\.({keys.replace(' ', '|')})" for at, keys in _ADDED.items()),
        "<absent>",
    ),
    "explanations": (rf"{_VERDICT}\.explanation|{_RUN}\.aborted\.reason", ""),
    "times": (rf"(result|{_RUN})\.durationSeconds", r"\d+$"),
    "stored-traces": (rf"{_RUN}\.tracePath", "<run>"),
    "warnings": (rf"{_CASE}\.advisories.*|{_RUN}\.mocks\.warnings.*", ""),
    "two-votes": (rf"(result|{_RUN})\.(costUsd|judgeCostUsd)|{_VERDICT}\.judgeVotes", ""),
    "killed-cost": (rf"(result|{_RUN})\.costUsd", ""),
    "nested-calls": (r"requests\..*\.subagent\..*\.thinking\.display", "omitted"),
    "placeholders": (rf"{_VERDICT}\.evidence", r"\[image shown|\(no "),
    "sandbox-paths": (r"requests\..*\.messages\.1\.content.*", r"(?s).*denyOnly"),
    "fair-delta": (rf"{_CASE}\.(outsideDelta|aggregates\.delta)|result\.aggregates\.meanDelta", ""),
    "trace-evidence": (
        rf"{_VERDICT}\.evidence",
        r'(?s).*("type":"thinking"|("subtype":"init"|x{40}).*<\d+ cut>)',
    ),
    "filters": (r"result\.suite\.(tagFilters|caseFilter)", ""),
    "root-manifest": (r"result\.suite\.plugins\.\w+\.version", "<absent>"),
    "exact-threshold": (r"exit|result\.aggregates\.casesPassed", ""),
}
EVERYWHERE = {"added-fields", "explanations", "times", "stored-traces"}

# Differences in the outcome of whole cases. A test names them, and asserts what each side made of them.
IN_CASES = {
    "file-paths",
    "frontmatter-fence",
    "strict-votes",
    "no-model-turn",
    "python-graders",
    "checked-first",
    "load-errors",
    "lenient-forms",
    "unmeasured",
    "slow-regex",
    "unstarted-cases",
    "no-fair-grader",
    "command-baseline",
    "schema-hint",
    "scoped-write",
    "writable-workspace",
    "redaction",
    "linked-folders",
    "discovery",
    "broken-plugin",
    "baseline-reuse",
}

# Differences outside those facts. A test asserts each of them itself, under `differs(name)`.
ELSEWHERE = {"judge-prompt", "history-copy", "arm-order", "exit-codes"}


def differs(name, *, theirs, ours):
    assert name in ELSEWHERE
    assert theirs, f"{name}: the reference has changed"
    assert ours, f"{name}: we have changed"


def name_of(difference, names, cases):
    """The deliberate difference that accounts for this one, if any does."""
    for name in sorted(EVERYWHERE) + list(names):
        path, value = IN_FIELDS[name]
        if re.fullmatch(path, difference.path) and re.match(value, str(difference.theirs)):
            return name
    for name, affected in cases.items():
        assert name in IN_CASES
        if re.match(rf"(result\.cases|requests)\.({affected.replace(' ', '|')})(\.|$)", difference.path):
            return name
    return "totals" if cases and re.fullmatch(_TOTALS, difference.path) else None
