"""Why a case failed, in place of a traceback."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_plugin_eval.errors import UserError, shown_path
from pytest_plugin_eval.grading.targets import is_text_file, made_files
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.dialogue import dialogue, has_replies
from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.coverage import first_few
from pytest_plugin_eval.report.fields import EVIDENCE, MARGIN, WHOLE_RUN, field
from pytest_plugin_eval.report.graded import first_match, graded_paths
from pytest_plugin_eval.report.notes import all_runs, run_list
from pytest_plugin_eval.report.show_command import show_command
from pytest_plugin_eval.report.text import excerpt, first_and_last_lines, one_line
from pytest_plugin_eval.results.document import CaseResult, GraderDefinition, GraderResult, RunResult

if TYPE_CHECKING:
    from pytest_plugin_eval.model.run import Run

_MAX_ACCOUNTS = 6
_MAX_CALLS = 8
_MAX_FILES = 3


def failure_text(
    case: CaseResult, open_run: Callable[[RunResult], Run | None], *, has_namesake: bool = False
) -> str:
    """The case's reasons and prompt, then an account of each run that lowered its score or was not measured.

    `has_namesake` says that the name alone does not tell the case from another of the session.
    """
    accounts: dict[tuple[str, ...], list[tuple[Arm, RunResult]]] = {}
    for arm, run in all_runs(case):
        if _is_to_blame(arm, run):
            account = (_outcome(run), *_account(case, run, open_run(run)))
            accounts.setdefault(account, []).append((arm, run))

    lines = []
    for reason in case.reasons:
        lines.append(excerpt(reason, 2000))
    if not lines:
        lines.append(f"{one_line(case.name)}: {case.status}")
    for advisory in case.advisories or ():
        lines.append(f"advice: {one_line(advisory, 500)}")
    if accounts:
        lines += field("prompt", case.prompt_markdown)
    unexplained = []
    for number, ((outcome, *body), runs) in enumerate(accounts.items()):
        if number >= _MAX_ACCOUNTS:
            unexplained += runs
            continue
        lines += ["", f"{run_list(runs)}: {outcome}", *body]
        arm, run = runs[0]
        if run.trace_path:
            command = show_command(case, arm, run, has_namesake=has_namesake)
            lines += field(EVIDENCE, shown_path(Path(run.trace_path)), limit=10_000)
            lines += field(WHOLE_RUN, command, limit=10_000)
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


def _account(case: CaseResult, run: RunResult, evidence: Run | None) -> Iterator[str]:
    """The lines that tell what went wrong in a run, and what the agent said and did."""
    cause = wording.ending_detail(run)
    is_told = any(cause in reason for reason in case.reasons)
    if not is_told and all(grader.explanation != cause for grader in run.graders):
        yield from field("cause", cause)
    definitions = {grader.name: grader for grader in case.graders}
    failed = [grader for grader in run.graders if grader.error or not grader.passed]
    for grader in failed:
        yield from _grader(grader, definitions.get(grader.name))
        if evidence:
            yield from _match(case, grader, evidence)
    if evidence:
        yield from _graded_files(case, run, failed, evidence)
    for warning in wording.warnings(run):
        yield from field("warning", one_line(warning, 600))
    if evidence is None or (run.score is None and not evidence.conversation):
        return
    if has_replies(evidence.conversation):
        yield from _dialogue(evidence)
        return
    yield from field("said", evidence.last_message or "(nothing)")
    yield from field("called", "\n".join(_calls(evidence)) or "(no tool)", limit=10_000)
    yield from field("created", first_few(evidence.created_files))


def _match(case: CaseResult, grader: GraderResult, evidence: Run) -> list[str]:
    """The text around the first match of a regex, with the match between » and «."""
    match = first_match(case, grader, evidence)
    if match is None:
        return []
    return field("  match", f"at line {match.line:,}\n{match.before}»{match.text}«{match.after}")


def _graded_files(
    case: CaseResult, run: RunResult, failed: list[GraderResult], evidence: Run
) -> Iterator[str]:
    """The content of the files that the failed graders looked at."""
    files: dict[tuple[str, int], Run] = {}  # by path and exchange, the part of the run that was graded
    for grader in failed:
        definitions = [definition for definition in case.graders if definition.name == grader.name]
        exchange = definitions[0].config.get("exchange", 0) if definitions else 0
        part = evidence
        if exchange > len(evidence.exchanges):
            continue
        if exchange > 0:
            part = evidence.exchanges[exchange - 1]
        its_case = case.model_copy(update={"graders": definitions})
        its_run = run.model_copy(update={"graders": [grader]})
        for path in graded_paths(its_case, its_run):
            if path in part.files.after:
                files[path, max(exchange, 0)] = part
    for (path, exchange), part in list(files.items())[:_MAX_FILES]:
        title = one_line(path, 1000)
        if exchange:
            title += f", after exchange {exchange}"
        yield from field("file", title, limit=10_000)
        for line in _content(part, path):
            yield f"{MARGIN}│ {line}".rstrip()
    if len(files) > _MAX_FILES:
        yield from field("file", f"and {len(files) - _MAX_FILES} more, in the report")


def _content(run: Run, path: str) -> list[str]:
    try:
        if not is_text_file(run, path):
            return [f"(not shown: {run.files.after[path].size:,} bytes that are not text, or too many)"]
        return first_and_last_lines(run.read_text(path) or "(empty)", 20, 1500)
    except (AssertionError, OSError, UserError) as error:
        return [f"(not shown: {one_line(str(error))})"]


def _dialogue(evidence: Run) -> Iterator[str]:
    """What was said, called and made in each exchange of a conversation."""
    for number, exchange in enumerate(evidence.exchanges, 1):
        yield f"  exchange {number}"
        for speech in dialogue(exchange.prompt, exchange.conversation):
            yield from field(f"  {speech.speaker.lower()}", speech.text)
        yield from field("  called", "\n".join(_calls(exchange)), limit=10_000)
        yield from field("  made", first_few(made_files(exchange)))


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
        yield from field("  wanted", wording.wanted(definition), limit=400)
    yield from field("  got", grader.explanation, limit=1200)
    for reason in wording.judge_reasons(grader)[:2]:
        yield from field("  judge", reason, limit=400)
