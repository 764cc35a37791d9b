"""Turns a case and the settings into runs to make and a bar to reach, finding mistakes on the way."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import source_for
from pytest_plugin_eval.engine.arms import Ablation, case_for_arm, choose_ablation
from pytest_plugin_eval.errors import LoadError, Problem, UserError, did_you_mean, has_error
from pytest_plugin_eval.grading.grade import Grader, from_python, from_spec, passes_on_nothing
from pytest_plugin_eval.grading.judge.evidence import read_baseline
from pytest_plugin_eval.grading.python.functions import PythonGrader, load_graders
from pytest_plugin_eval.grading.settings import BaselineGrader, RouteGrader
from pytest_plugin_eval.host.secrets import remember_secret, remember_secrets_in
from pytest_plugin_eval.mocks.loading import MockSet, load_mocks
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case, Plugin, with_dependencies
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.grants import Grants, parse_rules, resolve_grants
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.earlier.version import check_against, earlier_version
from pytest_plugin_eval.plugin.finding import skill_names
from pytest_plugin_eval.plugin.options import secrets_in
from pytest_plugin_eval.results.scoring import Bar
from pytest_plugin_eval.scripted.script import Script
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.problems import lint
from pytest_plugin_eval.suite.plugin_files import survey


@dataclass(frozen=True, kw_only=True)
class Plan:
    id: str
    case: Case
    grants: Grants
    mocks: MockSet
    graders: tuple[Grader, ...] = ()
    bar: Bar = field(default_factory=Bar)
    arms: tuple[Arm, ...] = (Arm.WITH,)
    ablation: Ablation = field(default_factory=Ablation)
    slots: tuple[Slot, ...] = ()
    scripts: Mapping[Arm, Script] = field(default_factory=dict)
    own_skills: list[str] = field(default_factory=list)
    warnings: tuple[Problem, ...] = ()


class Planner:
    def __init__(self, settings: Settings, outputs: Iterable[Path] = ()) -> None:
        """`outputs` are files and folders that this invocation writes; no agent may read them."""
        self.settings = settings
        self._granted = parse_rules(settings.allow_tools, "--eval-allow-tools")
        self._denied = [
            rule.tool for rule in parse_rules(settings.disallow_tools, "--eval-disallow-tools", bare=True)
        ]
        self._outputs = tuple(outputs)
        self._skill_names = functools.cache(skill_names)
        self._check_against = functools.cache(check_against)
        self._earlier_version = functools.cache(earlier_version)
        # A plugin may be edited while the suite runs, so it is looked at again for each run.
        self.survey = functools.cache(survey) if settings.regrade else survey

    @property
    def needs_sandbox(self) -> bool:
        return resolve_grants((), self._granted, self._denied).needs_sandbox

    def graders(self, case: Case) -> list[Grader]:
        python = [grader for path in case.python_grader_files for grader in load_graders(path)]
        return _graders(self.ungraded("", case), python)

    def ungraded(self, id: str, case: Case) -> Plan:
        remember_secrets_in(case.env)
        for name, value in secrets_in(case.plugin_options, case.plugins_with_dependencies):
            remember_secret(name, value)
        mocks = load_mocks(case, self.settings)
        denied = [*self._denied, *case.disallowed_tools]
        grants = resolve_grants(case.allowed_tools, self._granted, denied, mocks.tool_names)
        own_skills = [name for plugin in case.plugins for name in self._skill_names(plugin)]
        return Plan(id=id, case=case, grants=grants, mocks=mocks, own_skills=own_skills)

    def plan(
        self, id: str, case: Case, body: PythonGrader | None = None, *, hook_fills_workspace: bool = False
    ) -> Plan:
        """Raises `LoadError` with every problem, warnings too, if any is an error."""
        problems = list(case.warnings)
        python = [body] if body else []
        for path in case.python_grader_files:
            with _noting(problems, path):
                python += load_graders(path)
        with _noting(problems, case.file):
            plan = self._with_graders(self.ungraded(id, case), python)
            problems += [*plan.mocks.warnings, *self._mistakes(plan, problems, hook_fills_workspace)]
            if self.settings.scripted:
                plan = _with_scripts(plan)
        if has_error(problems):
            raise LoadError(*problems)
        return replace(plan, warnings=tuple(problems))

    def job(self, plan: Plan, arm: Arm, scratch: Path) -> Job:
        case = plan.case
        plugins = () if arm == Arm.WITHOUT else case.plugins
        private = [case.suite.eval_dir, *self._outputs]
        if arm == Arm.AGAINST and self.settings.against:
            plugins = (self._earlier_version(plugins[0], self.settings.against, scratch), *plugins[1:])
            if case.suite.eval_dir.is_relative_to(case.plugins[0].path):
                private.append(plugins[0].path / case.suite.eval_dir.relative_to(case.plugins[0].path))
        elif Arm.AGAINST in plan.arms and not self._check_against(plugins[0], self.settings.against or ""):
            private.append(Path(self.settings.against or "").expanduser().resolve())  # it has a suite too
        plugins = with_dependencies(plugins)
        surveys = [self.survey(plugin.path, tuple(private)) for plugin in plugins]
        if case.folder.is_relative_to(case.suite.eval_dir) and not case.folder.resolve().is_relative_to(
            case.suite.eval_dir.resolve()
        ):
            private.append(case.folder.resolve())
        return Job(
            case=case_for_arm(case, arm),
            grants=plan.grants,
            arm=arm,
            plugins=plugins,
            own_skills=tuple(plan.own_skills),
            plugin_hashes=tuple(map(_plugin_hash, plugins, (files.content_hash for files in surveys))),
            hidden=tuple(dict.fromkeys([*private, *(path for files in surveys for path in files.hidden)])),
            mocks=plan.mocks.for_arm(bool(plugins)),
            real_servers=self.settings.real_servers and bool(plugins),
            model=self.settings.model or case.model,
            mock_model=self.settings.judge_model,
            source=source_for(plan.scripts.get(arm)),
        )

    def _with_graders(self, plan: Plan, python: Sequence[PythonGrader]) -> Plan:
        case, settings = plan.case, self.settings
        graders = _graders(plan, python)
        ablation = choose_ablation(case, settings, plan.mocks, python, plan.own_skills)
        arms, indicators = ablation.arms, ablation.indicators
        if Arm.AGAINST in arms and settings.against:
            self._check_against(case.plugins[0], settings.against)
        if ablation.drops_indicators:
            graders = [replace(grader, with_only=grader.name in indicators) for grader in graders]
        bar = Bar(
            threshold=settings.threshold if case.gates.threshold is None else case.gates.threshold,
            strictly=any(isinstance(spec, RouteGrader) and not spec.fires for spec in case.graders),
            min_delta=settings.min_delta if case.gates.min_delta is None else case.gates.min_delta,
            required=tuple(
                dict.fromkeys([*case.gates.required, *(each.name for each in python if each.required)])
            ),
            must_fire=indicators if settings.require_fired else (),
            outside_delta=ablation.outside_delta,
            no_delta_because=ablation.no_delta_because,
        )
        # The arms take turns, so that a suite that is cut short has measured both.
        slots = tuple(Slot(plan.id, arm, n + 1) for n in range(settings.runs or case.runs) for arm in arms)
        return replace(plan, graders=tuple(graders), bar=bar, arms=arms, ablation=ablation, slots=slots)

    def _mistakes(self, plan: Plan, earlier: list[Problem], hook_fills_workspace: bool) -> list[Problem]:
        case = plan.case
        problems = lint(
            case,
            settings=replace(self.settings, threshold=plan.bar.threshold),
            granted_tools=plan.grants.available,
            mcp_tools=plan.mocks.tool_names,
            two_arms=plan.ablation.drops_indicators,
            prepared_workspace=hook_fills_workspace,
        )
        names = [grader.name for grader in plan.graders]
        errors = [
            f"two graders are named {name!r}; rename one"
            for name in sorted(set(names))
            if names.count(name) > 1
        ]
        all_graders_loaded = not has_error(earlier)
        if all_graders_loaded:
            errors += [
                f"`required` names no grader of this case: {name!r}{did_you_mean(name, names)}"
                for name in plan.bar.required
                if name not in names
            ]
            errors += [] if names else ["no graders; mark a function in graders/*.py with @grader"]
        for spec in case.graders:
            if isinstance(spec, BaselineGrader):
                with _noting(problems, case.file):
                    read_baseline(case.folder / spec.baseline_file)
        problems += [Problem(path=case.file, message=message) for message in errors]
        if not has_error(problems):
            problems += [Problem(path=case.file, message=text, severity="warning") for text in _doubts(plan)]
        return problems


def _plugin_hash(plugin: Plugin, content_hash: str) -> str:
    """A marketplace entry is a part of its plugin, though it may lie outside the folder."""
    return hash_of([content_hash, plugin.entry.definition]) if plugin.entry else content_hash


def _graders(plan: Plan, python: Sequence[PythonGrader]) -> list[Grader]:
    return [
        *(from_spec(spec, plan.case, plan.own_skills) for spec in plan.case.graders),
        *map(from_python, python),
    ]


def _doubts(plan: Plan) -> Iterator[str]:
    if plan.grants.not_granted:
        yield f"not granted: {', '.join(plan.grants.not_granted)}; see --eval-allow-tools"
    yield from plan.ablation.warnings
    if plan.case.gates.min_delta is not None and plan.ablation.no_delta_because:
        yield f"min_delta is not checked, since {plan.ablation.no_delta_because}"
    elif plan.case.gates.min_delta is not None and len(plan.arms) == 1:
        yield "min_delta is not checked, since this case runs one arm"
    scored = [grader for grader in plan.graders if not grader.with_only]
    if (
        scored
        and not plan.case.is_routing
        and all(not each.python and passes_on_nothing(each) for each in scored)
    ):
        yield "every scored grader passes when the agent does nothing; add one that checks what it must do"


def _with_scripts(plan: Plan) -> Plan:
    from pytest_plugin_eval.suite.script_file import SCRIPT_FILE, load_scripts

    scripts = load_scripts(plan.case, plan.arms)
    missing = [
        Problem(
            path=plan.case.folder / SCRIPT_FILE,
            message=f"`{arm}` has no vote for the grader {grader.name}; add `judge: {{{grader.name}: PASS}}`",
        )
        for arm, script in scripts.items()
        for grader in plan.graders
        if grader.judged and grader.name not in script.votes and not (grader.with_only and arm == Arm.WITHOUT)
    ]
    if missing:
        raise LoadError(*missing)
    return replace(plan, scripts=scripts)


@contextlib.contextmanager
def _noting(problems: list[Problem], path: Path) -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        problems += error.problems
    except UserError as error:
        problems.append(Problem(path=path, message=str(error)))
