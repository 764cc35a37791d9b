"""A run for `plugin-eval show`: all that was said, called and changed, and then the verdicts."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from pytest_plugin_eval.grading.targets import is_binary
from pytest_plugin_eval.model.dialogue import questions_and_answers
from pytest_plugin_eval.model.files import FileState
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import Message, ToolCall
from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.file_changes import diff
from pytest_plugin_eval.report.passages import Passage, heading, labelled
from pytest_plugin_eval.report.whole_case import as_text, run_facts, verdict_passages
from pytest_plugin_eval.results.document import CaseResult, RunResult

_SUBAGENT_MARGIN = "  │ "
_SPEAKER_STYLES = {"User": "bold blue", "Claude": "bold magenta"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def passages(
    case: CaseResult, label: str, run: RunResult, evidence: Run | str, origin: Sequence[Passage]
) -> Iterator[Passage]:
    """`evidence` is the stored run, or why there is none. `origin` says which result this is from."""
    yield Passage(f"{case.name}[{label}]", "bold")
    yield from run_facts(run)
    yield from origin
    yield from heading("Conversation")
    if isinstance(evidence, str):
        yield from _speech("User", case.prompt_markdown)
        yield Passage(f"\n{evidence}", "yellow")
    else:
        yield from _speech("User", evidence.prompt or case.prompt_markdown)
        yield from _conversation(evidence)
        yield from _subagents(evidence)
        yield from _mock_calls(evidence)
        yield from _files(evidence)
    for title, output in (run.output or {}).items():
        yield from heading(title)
        yield Passage(output.rstrip())
    if run.values:
        yield from heading("Recorded values")
        yield from _fields(run.values, "")
    if run.graders:
        yield from heading("Verdicts")
    wanted = {grader.name: wording.wanted(grader) for grader in case.graders}
    for verdict in run.graders:
        yield from verdict_passages(verdict, wanted.get(verdict.name, ""))


def _conversation(run: Run) -> Iterator[Passage]:
    # Subagents that run at the same time take turns in the trace, so each call says whose it is.
    callers: defaultdict[str, deque[str]] = defaultdict(deque)
    for number, subagent in enumerate(run.subagents, 1):
        for call in subagent.tool_calls:
            callers[repr(call)].append(f"subagent {number}")
    for step in run.conversation:
        margin = _SUBAGENT_MARGIN if step.by_subagent else ""
        if isinstance(step, Message):
            if step.text.strip():
                yield Passage("", margin=margin)
                yield from _speech(_speaker(step), step.text, margin)
        elif step.answers:
            for speech in questions_and_answers(step):
                yield Passage("")
                yield from _speech(speech.speaker, speech.text)
        else:
            caller = ""
            if step.by_subagent and callers[repr(step)]:
                caller = callers[repr(step)].popleft()
            yield Passage("", margin=margin)
            yield from _call(step, caller, margin)


def _speaker(message: Message) -> str:
    if message.role == "assistant":
        return "Subagent" if message.by_subagent else "Claude"
    if message.is_reply:
        return "User"
    return "Context"  # such as a skill's body, or a hook's feedback


def _speech(speaker: str, text: str, margin: str = "") -> Iterator[Passage]:
    yield Passage(speaker, _SPEAKER_STYLES.get(speaker, "bold"), margin)
    yield Passage(text.strip("\n"), "dim" if speaker == "Context" else "", f"{margin}  ")


def _call(call: ToolCall, caller: str, margin: str) -> Iterator[Passage]:
    outcome = wording.call_outcome(call)
    title = f"→ {call.name}"
    if caller or outcome:
        title += f" ({', '.join(filter(None, [caller, outcome]))})"
    yield Passage(title, "bold red" if outcome else "bold yellow", margin)
    yield from _fields(call.input, f"{margin}  ")
    if call.result is not None:
        yield from _answer(call.result, f"{margin}  ")


def _answer(text: str, margin: str) -> Iterator[Passage]:
    yield Passage("← result", "bold", margin)
    yield Passage(text.strip("\n") or "(no text)", "dim", f"{margin}  ")


def _fields(values: Mapping[str, object], margin: str) -> Iterator[Passage]:
    for name, value in values.items():
        yield from labelled(name, as_text(value), margin)


def _subagents(run: Run) -> Iterator[Passage]:
    for number, subagent in enumerate(run.subagents, 1):
        yield from heading(f"Subagent {number}: {subagent.name}")
        yield from labelled("asked", subagent.prompt, "")
        yield from labelled("called", ", ".join(call.name for call in subagent.tool_calls) or "(no tool)", "")
        yield from labelled("reported", subagent.last_message or "(nothing)", "")


def _mock_calls(run: Run) -> Iterator[Passage]:
    if run.mock_calls:
        yield from heading("Mock calls")
    for call in run.mock_calls:
        if call.is_error:
            yield Passage(f"→ {call.tool} (failed)", "bold red")
        else:
            yield Passage(f"→ {call.tool}", "bold yellow")
        yield from _fields(call.input, "  ")
        yield from _answer(call.output, "  ")


def _files(run: Run) -> Iterator[Passage]:
    changes = dict.fromkeys(run.created_files, "created")
    changes |= dict.fromkeys(run.changed_files, "changed")
    changes |= dict.fromkeys(run.deleted_files, "deleted")
    if changes:
        yield from heading("Files")
    of_git = []  # one commit makes dozens, and nobody reads them
    for path, change in changes.items():
        if "/.git/" in f"/{path}":
            of_git.append(f"{change} {path}")
        else:
            yield Passage(f"{change} {path}", "bold")
            yield from _content(run, run.files.before.get(path), run.files.after.get(path))
    if of_git:
        yield Passage(f"{figures.count(len(of_git), 'file')} of git's own", "bold")
        yield Passage("\n".join(of_git), "dim", "  ")


def _content(run: Run, before: FileState | None, after: FileState | None) -> Iterator[Passage]:
    """The diff of a changed file. Of any other, and of one that is too long for a diff, the whole text."""
    state = after or before
    assert state is not None
    if before and after and before.content == after.content:
        yield Passage(
            f"(now {'executable' if after.kind == 'executable' else 'not executable'})", "dim", "  "
        )
        return
    text = _text(run, state)
    if isinstance(text, Passage):
        yield text
        return
    changed_lines = ""
    if before and after:
        earlier = _text(run, before)
        if isinstance(earlier, str):
            changed_lines = diff(earlier, text)
    if not changed_lines:
        yield Passage(text.rstrip("\n") or "(empty)", "" if after else "dim", "  ")
        return
    for line in changed_lines.split("\n"):
        yield Passage(line, _DIFF_STYLES.get(line[:1], ""), "  ")


def _text(run: Run, state: FileState) -> str | Passage:
    """The file's text, or else a note of what it is."""
    if state.kind == "link":
        return Passage(f"(a link to {state.content})", "dim", "  ")
    try:
        content = run.files.contents(state.content)
    except (OSError, KeyError, ValueError):
        return Passage(f"({state.size:,} bytes, no longer stored)", "dim", "  ")
    if is_binary(content):
        return Passage(f"({state.size:,} bytes, not text)", "dim", "  ")
    return content.decode("utf-8-sig", errors="replace")
