"""What must hold before the first run: trust, a binary, a sandbox, and somewhere to write."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_plugin_eval.adapter.consent import is_agreed
from pytest_plugin_eval.adapter.resources import Resources
from pytest_plugin_eval.adapter.targets import Targets, as_usage_error, mentions_evals
from pytest_plugin_eval.agent.sandboxed_command import check_sandbox
from pytest_plugin_eval.engine.archive import earlier_results
from pytest_plugin_eval.engine.budget import Budget
from pytest_plugin_eval.errors import LoadError, shown_path
from pytest_plugin_eval.grading.judge.transport import DEFAULT_MODEL
from pytest_plugin_eval.host import environment, trust
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.model.ending import Ending, NotMeasuredError
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.earlier.version import check_against
from pytest_plugin_eval.report.text import plain
from pytest_plugin_eval.store.folder import RESULT_FILE, check_writable
from pytest_plugin_eval.suite.loading import entries_in

_ONE_WORKER_A_CASE = ("loadfile", "loadscope")
_START_OF_A_RESULT_BYTES = 20_000  # the suite is described ahead of the cases


def check(config: pytest.Config, targets: Targets, resources: Resources, budget: Budget) -> list[str]:
    """Stop the session if its runs could not be made. Otherwise return the lines of pytest's header."""
    settings = targets.settings
    has_cases = any(map(targets.discovery.has_cases, targets.places))
    if (
        not has_cases
        and not any(suite.in_plugin for suite in targets.suites)
        and not any(map(mentions_evals, targets.places))
    ):
        return []  # another tool's `evals/`
    untrusted = _first_untrusted(config, targets)
    if untrusted:
        if has_cases:
            pytest.exit(trust.untrusted_message(untrusted), returncode=pytest.ExitCode.TESTS_FAILED)
        # Free tests still run.
        budget.stop(NotMeasuredError(Ending.BROKEN, trust.untrusted_message(untrusted)))
    mode = config.getoption("dist", "no")
    if mode == "each":
        raise pytest.UsageError("--dist each cannot be used with evals, where each run is made once; use -n")
    with as_usage_error():
        claude = resources.claude
        plugins = [suite.plugin for suite in targets.suites if suite.plugin]
        if mode == "no" and len(plugins) == 1:
            resources.validation(plugins[0])  # while pytest collects
        if settings.regrade and not settings.scripted and _was_judged_last_time(targets):
            budget.start_judge()  # likewise: stored votes are looked up by the judge's model
        if settings.against and len(plugins) == 1 and not resources.planner.is_new(plugins[0]):
            check_against(plugins[0], settings.against)
        for path in (settings.json, settings.report, settings.summary):
            if isinstance(path, Path):
                check_writable(path)
        if resources.planner.needs_sandbox and not settings.regrade:
            check_sandbox(resources.runner)
    return _header(targets, resources, claude, mode)


def _was_judged_last_time(targets: Targets) -> bool:
    """Whether the latest result names a judge. A wrong answer costs only time."""
    latest = max(earlier_results(targets.results_dirs, targets.settings), default=None)
    if latest is None:
        return False
    try:
        with (latest / RESULT_FILE).open("rb") as file:
            return b'"resolvedJudgeModel"' in file.read(_START_OF_A_RESULT_BYTES)
    except OSError:
        return False


def _header(targets: Targets, resources: Resources, claude: Claude, mode: str) -> list[str]:
    settings = targets.settings
    if settings.scripted:
        access = "SCRIPTED model: no real model is called"
    else:
        model = (
            ", ".join(settings.model)
            or f"each case's, else {environment.inherited().get('ANTHROPIC_MODEL', 'the default')}"
        )
        credentials = resources.credentials.label if resources.credentials else "no credentials"
        access = f"{credentials}; model: {model}; judge: {settings.judge_model or DEFAULT_MODEL}"
    lines = [f"plugin-eval: Claude Code {claude.version} {_origin(claude)}", f"plugin-eval: {access}"]
    for suite in targets.suites:
        if suite.plugin is None:
            lines.append(
                f"plugin-eval: no plugin, skill or project encloses {shown_path(suite.eval_dir)}, "
                "so nothing is loaded unless a case names one"
            )
    for plugin in dict.fromkeys(suite.plugin for suite in targets.suites):
        if plugin and plugin.is_project:
            lines.append(
                f"plugin-eval: testing the project {plugin.name}: CLAUDE.md and .claude/ of {plugin.path}"
            )
        if plugin and resources.planner.is_new(plugin):
            lines.append(
                f"plugin-eval: {plugin.name} is new since {targets.settings.against}, "
                "so its baseline is no plugin"
            )
    if mode in _ONE_WORKER_A_CASE:
        lines.append(
            f"plugin-eval: warning: --dist {mode} keeps a case's runs on one worker; --dist load is faster"
        )
    return list(map(plain, lines))


def _origin(claude: Claude) -> str:
    """Where the binary is. The SDK's lies too deep for one line; `plugin-eval doctor` prints its path."""
    if claude.path.parent.match("claude_agent_sdk/_bundled"):
        return "from claude-agent-sdk"
    return f"at {claude.path}"


def _first_untrusted(config: pytest.Config, targets: Targets) -> Path | None:
    settings, named = targets.settings, targets.discovery.named_plugin
    if settings.trust_plugin:
        return None
    for folder in _folders_with_code(targets):
        # Installing a plugin was the decision to trust it.
        is_installed = named and named.id and folder.is_relative_to(named.path)
        if not (is_installed or is_agreed(config, folder)):
            return folder
    return None


def _folders_with_code(targets: Targets) -> Iterator[Path]:
    """Yield each folder whose code the runs would execute. No case is read before its suite is trusted."""
    for suite in targets.suites:
        yield suite.root
    if targets.discovery.named_plugin:
        yield targets.discovery.named_plugin.path
    for target, suite in targets.places.items():
        plugins_may_leave_root = suite.scope and not suite.scope.is_relative_to(suite.root)
        if plugins_may_leave_root:
            for file in targets.discovery.files_below(target, suite):
                for path in _plugins_in(file, suite):
                    if not path.is_relative_to(suite.root):
                        yield path
    against = targets.settings.against
    if against and Path(against).expanduser().is_dir():
        with as_usage_error():
            refs = [check_against(suite.plugin, against) for suite in targets.suites if suite.plugin]
        if not (refs and all(refs)):  # a git ref of the same name would win over the folder
            yield Path(against).expanduser().resolve()


def _plugins_in(file: Path, suite: Suite) -> Iterator[Path]:
    with contextlib.suppress(LoadError):  # what does not load does not run
        for entry in entries_in(file, suite):
            with contextlib.suppress(LoadError):
                for plugin in entry.load().plugins:
                    if not plugin.id:
                        yield plugin.path
