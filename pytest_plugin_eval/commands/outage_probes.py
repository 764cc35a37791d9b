"""A scripted run with staged outages, to see that this Claude Code's debug log still tells of them."""

from __future__ import annotations

import json
import shutil
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import ScriptedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.host.debug_log import DebugLog
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Rule, resolve_grants
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.suite import Plugin, Suite
from pytest_plugin_eval.scripted.api import Failure, Reply, Request, Responder
from pytest_plugin_eval.scripted.replies import refusal
from pytest_plugin_eval.scripted.script import Script, Turn, call, say

MISSED_OUTAGES = (
    "With this Claude Code, an outage in a hook, a subagent or a command could be scored. "
    "Use another version of it (--eval-claude)."
)
_TIMEOUT_SECONDS = 120
_STALL_SECONDS = 16  # Claude Code logs a stall after 15
_ASIDE = "Answer this aside."
_DELEGATE = call("Agent", description="Probe", prompt=_ASIDE, run_in_background=False)
_SPEND_CAP = Failure(
    status=429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}
)


@dataclass(frozen=True, kw_only=True)
class _WithAsides(Script):
    """Gives the subagent or the hook its own answers, in order. The last one repeats."""

    asides: tuple[Reply | Failure, ...]

    def player(self) -> Responder:
        play = super().player()
        left = list(self.asides)

        def respond(request: Request) -> Reply | Failure:
            if request.tools and _ASIDE not in request.opening:
                return play(request)
            if len(left) > 1:
                return left.pop(0)
            return left[0]

        return respond


def outage_signs(runner: Runner) -> Iterator[tuple[str, bool]]:
    """Yields what must hold and whether it does. It takes about 20 seconds, most of them for the stall."""
    hook = {"type": "prompt", "prompt": _ASIDE, "timeout": 1}
    never = Reply(blocks=[], cut_by=Failure(status=None, delay_seconds=_TIMEOUT_SECONDS))

    run, log = _play(
        runner, [], Failure(status=400, type="invalid_request_error"), hook=hook | {"timeout": 60}
    )
    yield "an API error in a prompt hook is noticed", "got no answer from the API: 400" in (run.error or "")

    run, log = _play(runner, [], never, hook=hook)
    yield "a prompt hook that is never answered is noticed", "from the API in time" in (run.error or "")

    run, log = _play(runner, [], Reply(blocks=[]), hook={"type": "agent", "prompt": _ASIDE})
    yield "an empty answer to an agent hook is noticed", "or compaction was empty" in (run.error or "")

    run, log = _play(runner, [_DELEGATE], _SPEND_CAP)
    yield "a spend limit is noticed before the retries end", log.lasting_failure is not None

    run, log = _play(runner, [_DELEGATE], refusal())
    yield "a subagent's refusal is told from an outage", run.ending.measured
    waiting, _ = log.longest_wait(now=0)
    yield "a subagent's requests and their answers are seen", log.subagent_was_answered and not waiting

    look = Reply(blocks=list(call("Glob", pattern="*").blocks))
    run, log = _play(runner, [_DELEGATE], look, Reply(blocks=[]))
    yield "a subagent's empty answer is noticed", "to a subagent was empty" in (run.error or "")

    run, log = _play(runner, [_DELEGATE], Reply(blocks=list(say("Half").blocks), stop_reason=""))
    yield "a subagent's answer that has no end is noticed", "broke off" in (run.error or "")

    two_blocks = list((say("One.") + say("Two.")).blocks)
    stalled = Reply(blocks=two_blocks, cut_by=Failure(status=529, delay_seconds=_STALL_SECONDS))
    run, log = _play(runner, [_DELEGATE], stalled, Reply(blocks=two_blocks))
    yield "a stall in a subagent's answer is noticed", log.ever_stalled
    yield "a subagent's answer that breaks off is noticed", log.cut_answers > 0


def network_signs(runner: Runner, *, has_sandbox: bool) -> Iterator[tuple[str, bool]]:
    """As `outage_signs`, for requests to a port on loopback at which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        run, _ = _play(runner, [], hook={"type": "http", "url": url})
        yield "an `http` hook that reaches nothing is noticed", bool(run.doubts)
        if has_sandbox and shutil.which("curl"):
            silent = call("Bash", command=f"curl -s --noproxy '' {url} >/dev/null")
            run, _ = _play(runner, [silent], grants=[Rule("Bash"), Rule("WebFetch", "domain:127.0.0.1")])
            yield "a command that reaches nothing is noticed", "could not reach" in (run.error or "")


def _play(
    runner: Runner,
    turns: list[Turn],
    *asides: Reply | Failure,
    hook: dict[str, object] | None = None,
    grants: Sequence[Rule] = (),
) -> tuple[Run, DebugLog]:
    plugin = Plugin(name="outages", path=runner.supervisor.folder / "outages")
    _write(plugin.path / ".claude-plugin" / "plugin.json", {"name": plugin.name})
    _write(plugin.path / "hooks" / "hooks.json", {"hooks": {"Stop": [{"hooks": [hook]}]} if hook else {}})
    evals = plugin.path / "evals"
    case = Case(
        name="doctor",
        suite=Suite(root=plugin.path, eval_dir=evals, plugin=plugin),
        file=evals / "case" / "prompt.md",
        source="python",
        prompt="Begin.",
        plugins=(plugin,),
        timeout_seconds=_TIMEOUT_SECONDS,
    )
    script = _WithAsides(turns=[*turns, say("Done.")], asides=asides)
    job = Job(
        case=case,
        grants=resolve_grants(["Agent", "Glob"], grants, ()),
        plugins=(plugin,),
        plugin_hashes=("",),
        source=ScriptedModel(script),
    )
    run = runner.run_free(job).run
    log = DebugLog(runner.folder.config / DebugLog.FILE_NAME)
    log.read()
    return run, log


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
