"""`plugin-eval doctor`: whether runs work and are isolated on this machine. No model is called."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.agent.sandboxed_command import check_sandbox
from pytest_plugin_eval.commands.outage_probes import MISSED_OUTAGES, network_signs, outage_signs
from pytest_plugin_eval.commands.probes import Probes
from pytest_plugin_eval.commands.sign_in_probe import sign_in_problem
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.host.binary import Claude, find_claude
from pytest_plugin_eval.host.credentials import NO_CREDENTIALS, find_credentials
from pytest_plugin_eval.report.layout import fitted, terminal_columns
from pytest_plugin_eval.report.text import plain

_MARGIN = " " * 6  # where the text of a check starts
_LEAKS = (
    "Runs are not shown to be isolated: an agent may read its graders or your files. "
    "Use another version of Claude Code (--eval-claude), and check for managed settings."
)


class _Finding(NamedTuple):
    status: Literal["ok", "warn", "FAIL"]
    text: str


def run(claude: str | None) -> int:
    """Print each check, and return 1 if any fails.

    Only some suites need credentials or a sandbox, so the lack of those is a warning.
    """
    failed = False
    for status, text in _findings(claude):
        lines = plain(text).split("\n")
        if sys.stdout.isatty():
            lines = fitted(plain(text), terminal_columns() - len(_MARGIN))
        print(status.ljust(len(_MARGIN)) + f"\n{_MARGIN}".join(lines), flush=True)
        failed |= status == "FAIL"
    return int(failed)


def _findings(chosen: str | None) -> Iterator[_Finding]:
    try:
        claude = find_claude(chosen)
        yield _Finding("ok", f"Claude Code {claude.version} at {claude.path}")
        yield _credentials(claude)
        with contextlib.closing(Runner(claude)) as runner:
            no_sandbox = _sandbox_problem(runner)
            yield from _isolation(runner, no_sandbox)
            yield from _outages(runner, has_sandbox=no_sandbox is None)
    except UserError as error:
        yield _Finding("FAIL", str(error))


def _checked(claim: str, holds: bool) -> _Finding:
    if holds:
        return _Finding("ok", claim)
    return _Finding("FAIL", claim)


def _credentials(claude: Claude) -> _Finding:
    credentials = find_credentials(claude)
    if credentials is None:
        return _Finding("warn", NO_CREDENTIALS)
    problem = sign_in_problem(claude, credentials)
    if problem:
        return _Finding("warn", f"credentials: {credentials.label}; a run cannot sign in: {problem}")
    return _Finding("ok", f"credentials: {credentials.label}; a run finds them; not tried on the API")


def _sandbox_problem(runner: Runner) -> _Finding | None:
    try:
        check_sandbox(runner)
    except UserError as error:
        return _Finding("warn", f"{error}\nOnly suites that grant Bash or use run.exec need it.")
    return None


def _outages(runner: Runner, *, has_sandbox: bool) -> Iterator[_Finding]:
    all_hold = True
    for claim, holds in itertools.chain(outage_signs(runner), network_signs(runner, has_sandbox=has_sandbox)):
        all_hold &= holds
        yield _checked(claim, holds)
    if not all_hold:
        raise UserError(MISSED_OUTAGES)


def _isolation(runner: Runner, no_sandbox: _Finding | None) -> Iterator[_Finding]:
    probes = Probes(runner)
    claims = dict(probes.confinement())
    if no_sandbox is None:
        claims.update(probes.sandbox())
    for claim, holds in claims.items():
        yield _checked(claim, holds)
    if no_sandbox:
        yield no_sandbox
    elif probes.saw_hidden_refusal:
        yield _Finding("ok", "the sandbox reports the writes that it refuses")
    else:
        yield _Finding(
            "warn", "the sandbox reports no writes, so a refusal that a program hides may be missed"
        )
    if not all(claims.values()):
        raise UserError(_LEAKS)
