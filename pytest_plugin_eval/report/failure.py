"""Why a case failed, in place of a traceback."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pytest_plugin_eval.grading.targets import made_files
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.dialogue import dialogue, has_replies
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.notes import all_runs, run_list
from pytest_plugin_eval.report.text import excerpt, one_line, plain
from pytest_plugin_eval.results.document import CaseResult, GraderDefinition, GraderResult, RunResult

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_MAX_ACCOUNTS = 6
_MAX_CALLS = 8
_MAX_LINES = 14
_LABEL_WIDTH = 12


def failure_text(case: CaseResult, open_run: Callable[[RunResult], Run | None]) -> str:
    """The case's reasons, then an account of each run that lowered its score or was not measured."""
    definitions = {grader.name: grader for grader in case.graders}
    accounts: dict[tuple[str, ...], list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        if _is_to_blame(arm, run):
            account = (_outcome(run), *_account(run, definitions, open_run(run)))
            accounts.setdefault(account, []).append((arm, run))

    lines = []
    for reason in case.reasons:
        lines.append(excerpt(reason, 2000))
    if not lines:
        lines.append(f"{one_line(case.name)}: {case.status}")
    for advisory in case.advisories or ():
        lines.append(f"advice: {one_line(advisory, 500)}")
    unexplained = []
    for number, ((outcome, *body), runs) in enumerate(accounts.items()):
        if number >= _MAX_ACCOUNTS:
            unexplained += runs
            continue
        lines += ["", f"{run_list(runs)}: {outcome}", *body]
        paths = [plain(run.trace_path) for _, run in runs if run.trace_path]
        lines += _field("evidence", "\n".join(paths[:3]), limit=10_000)
    if unexplained:
        lines += ["", f"{run_list(unexplained)}: see the report"]
    return "\n".join(lines)


def _is_to_blame(arm: Arm, run: RunResult) -> bool:
    if run.score is None:
        return run.ending != Ending.SKIPPED
    if arm.is_baseline:
        return False
    # An indicator that is not scored can still fail a gate.
    return run.score < 1 or not all(grader.passed for grader in run.graders)


def _outcome(run: RunResult) -> str:
    score = "not measured"
    if run.score is not None:
        score = f"scored {figures.score(run.score)}"
    return ", ".join(filter(None, [score, wording.ending(run)]))


def _account(run: RunResult, definitions: dict[str, GraderDefinition], evidence: Run | None) -> Iterator[str]:
    """The lines that tell what went wrong in a run, and what the agent said and did."""
    cause = wording.ending_detail(run)
    if all(grader.explanation != cause for grader in run.graders):
        yield from _field("cause", cause)
    for grader in run.graders:
        if grader.error or not grader.passed:
            yield from _grader(grader, definitions.get(grader.name))
    yield from _field("warning", "\n".join(wording.warnings(run)))
    if evidence is None or (run.score is None and not evidence.conversation):
        return
    if has_replies(evidence.conversation):
        yield from _dialogue(evidence)
        return
    yield from _field("said", evidence.last_message or "(nothing)")
    yield from _field("called", "\n".join(_calls(evidence)) or "(no tool)", limit=10_000)
    yield from _field("created", one_line(", ".join(evidence.created_files[:50])))


def _dialogue(evidence: Run) -> Iterator[str]:
    """What was said, called and made in each exchange of a conversation."""
    for number, exchange in enumerate(evidence.exchanges, 1):
        yield f"  exchange {number}"
        for speech in dialogue(exchange.prompt, exchange.conversation):
            yield from _field(f"  {speech.speaker.lower()}", speech.text)
        yield from _field("  called", "\n".join(_calls(exchange)), limit=10_000)
        yield from _field("  made", one_line(", ".join(made_files(exchange)[:50])))


def _calls(evidence: Run) -> list[str]:
    lines = []
    for call in evidence.tool_calls[:_MAX_CALLS]:
        line = one_line(f"{call.name} {wording.call_input(call)}", 140)
        outcome = wording.call_outcome(call)
        if outcome:
            line += f" ({outcome})"
        lines.append(line)
    left_out = len(evidence.tool_calls) - len(lines)
    if left_out:
        lines.append(f"and {left_out} more")
    return lines


def _grader(grader: GraderResult, definition: GraderDefinition | None) -> Iterator[str]:
    facts = []
    if definition:
        facts.append(definition.type)
    if grader.scored:
        facts.append(f"weight {grader.weight:g}")
    else:
        facts.append("not scored")
    if grader.error:
        facts.append("no verdict")
    if grader.evidence_cut:
        facts.append("the judge saw shortened evidence")
    yield f"  {wording.verdict_mark(grader)} {one_line(grader.name)} ({one_line(', '.join(facts))})"
    if definition:
        yield from _field("  wanted", wording.wanted(definition), limit=400)
    yield from _field("  got", grader.explanation, limit=1200)
    for reason in wording.judge_reasons(grader)[:2]:
        yield from _field("  judge", reason, limit=400)


def _field(label: str, text: str, limit: int = 600) -> Iterator[str]:
    """A label with its text beside it, cut to size. Empty text gives no line."""
    lines = [line.rstrip() for line in excerpt(text, limit).split("\n") if line.strip()]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 5 : -4] = [f"[… {len(lines) - _MAX_LINES + 1} lines left out …]"]
    margin = f"  {label}:"
    for line in lines:
        yield f"{margin.ljust(_LABEL_WIDTH - 1)} {line}"
        margin = ""
