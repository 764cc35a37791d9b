"""Turns a case and the settings into a plan: the runs to make, the graders to apply and the bar to reach."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_plugin_eval.agent.job import Job
from pytest_plugin_eval.agent.model_source import source_for
from pytest_plugin_eval.engine.arms import Ablation, case_for_arm, choose_ablation
from pytest_plugin_eval.engine.min_delta import min_delta_of
from pytest_plugin_eval.engine.plan_checks import mistakes_in
from pytest_plugin_eval.engine.watching import watched_graders
from pytest_plugin_eval.errors import LoadError, Problem, gathering, has_error
from pytest_plugin_eval.grading.grader import Grader, from_python, from_spec
from pytest_plugin_eval.grading.python.functions import PythonGrader, load_graders
from pytest_plugin_eval.grading.spec import GradingContext, specs_of
from pytest_plugin_eval.host.secrets import remember_secret, remember_secrets_in
from pytest_plugin_eval.mocks.loading import MockSet, load_mocks
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.fingerprint import hash_of
from pytest_plugin_eval.model.grants import Grants, declared_rules, parse_rules, resolve_grants
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.model.suite import Plugin, with_dependencies
from pytest_plugin_eval.plugin.agents import routable_names
from pytest_plugin_eval.plugin.earlier.agent_models import check_agents_model
from pytest_plugin_eval.plugin.earlier.version import (
    check_against,
    earlier_version,
    has_same_surroundings,
    is_new_since,
)
from pytest_plugin_eval.plugin.options import secrets_in
from pytest_plugin_eval.results.scoring import IDENTICAL, Bar
from pytest_plugin_eval.scripted.script import Script
from pytest_plugin_eval.settings import Combination, Settings
from pytest_plugin_eval.suite.lint.exchanges import python_graders_out_of_reach
from pytest_plugin_eval.suite.lint.run_setup import RunSetup
from pytest_plugin_eval.suite.lint.sought_calls import CallLinter
from pytest_plugin_eval.suite.plugin_files import survey, survey_project


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that is decided about a case before its first run."""

    id: str
    case: Case
    grants: Grants
    mocks: MockSet
    graders: tuple[Grader, ...] = ()
    bar: Bar = field(default_factory=Bar)
    arms: tuple[Arm, ...] = (Arm.WITH,)
    ablation: Ablation = field(default_factory=Ablation)
    slots: tuple[Slot, ...] = ()
    scripts: Mapping[Arm, Script] = field(default_factory=dict)  # under --eval-scripted
    own_skills: list[str] = field(default_factory=list)  # and its agents, by their labels
    warnings: tuple[Problem, ...] = ()
    combination: Combination = field(default_factory=Combination)

    @property
    def model(self) -> str | None:
        return self.combination.model or self.case.model


class Planner:
    """Makes the plans of one invocation, and the job for each run of a plan."""

    def __init__(self, settings: Settings, outputs: Iterable[Path] = ()) -> None:
        """`outputs` are files and folders that this invocation writes; no agent may read them."""
        self.settings = settings
        self._granted = parse_rules(settings.allow_tools, "--eval-allow-tools")
        denials = parse_rules(settings.disallow_tools, "--eval-disallow-tools", bare=True)
        self._denied = [rule.tool for rule in denials]
        self._outputs = tuple(outputs)
        self._skill_names = functools.cache(routable_names)
        self._check_against = functools.cache(check_against)
        self._is_new_since = functools.cache(is_new_since)
        self._earlier_version = functools.cache(earlier_version)
        self._identical: dict[tuple[Path, tuple[Plugin, ...]], bool] = {}
        # A plugin may be edited while the suite runs, so it is looked at again for each run.
        self.survey = functools.cache(survey) if settings.regrade else survey
        self.survey_project = functools.cache(survey_project) if settings.regrade else survey_project

    @property
    def needs_sandbox(self) -> bool:
        return resolve_grants((), self._granted, self._denied).needs_sandbox

    def is_new(self, plugin: Plugin) -> bool:
        """Whether the gate for regressions meets a change that adds the plugin. Its baseline is no plugin."""
        against = self.settings.against
        return bool(against and self.settings.fail_on_regression and self._is_new_since(plugin, against))

    def graders(self, case: Case) -> list[Grader]:
        """Load a case's graders without planning its runs."""
        python = []
        for path in case.python_grader_files:
            python += load_graders(path)
        return _graders(self.ungraded("", case), python)

    def ungraded(self, id: str, case: Case, combination: Combination | None = None) -> Plan:
        """Plan as much as it takes to make a run: the tools and the mocks, but no graders or slots.

        The default `combination` is the session's first.
        """
        combination = combination or self.settings.combinations[0]
        if combination.effort:
            case = replace(case, effort=combination.effort)
        remember_secrets_in(case.env)
        for name, value in secrets_in(case.plugin_options, case.plugins_with_dependencies):
            remember_secret(name, value)
        mocks = load_mocks(case, self.settings)
        denied = [*self._denied, *case.disallowed_tools]
        granted = [*self._granted, *declared_rules(self.settings.allow_tools, case.declared_tools)]
        grants = resolve_grants(case.allowed_tools, granted, denied, mocks.tool_names)
        mocks = replace(mocks, baseline_calls_programs=grants.needs_sandbox or case.project_files)
        own_skills: list[str] = []
        for plugin in case.plugins:
            own_skills += self._skill_names(plugin)
        return Plan(
            id=id, case=case, grants=grants, mocks=mocks, own_skills=own_skills, combination=combination
        )

    def plan(
        self,
        id: str,
        case: Case,
        body: PythonGrader | None = None,
        *,
        hook_fills_workspace: bool = False,
        combination: Combination | None = None,
    ) -> Plan:
        """Plan a case in full. `body` is the test function of an `eval_case`.

        If there is an error, this raises `LoadError` with every problem, warnings included.
        """
        problems = list(case.warnings)
        python = []
        if body:
            python.append(body)
        for path in case.python_grader_files:
            with gathering(problems, path):
                python += load_graders(path)
        problems += python_graders_out_of_reach(case, python)
        with gathering(problems, case.file):
            plan = self._with_graders(self.ungraded(id, case, combination), python)
            mistakes = mistakes_in(
                plan,
                self.settings,
                all_graders_loaded=not has_error(problems),
                hook_fills_workspace=hook_fills_workspace,
            )
            problems += [*plan.mocks.warnings, *mistakes]
            if self.settings.scripted:
                plan = _with_scripts(plan)
        if has_error(problems):
            raise LoadError(*problems)
        return replace(plan, warnings=tuple(problems))

    def job(self, plan: Plan, arm: Arm, scratch: Path, *, at_a_glance: bool = False) -> Job:
        """Describe one run of an arm for the agent. An earlier version is exported into `scratch`.

        `at_a_glance` is for a run that is made in any case, and whose plugin is looked at again after it.
        """
        case = plan.case
        under_test = self._plugins_for(case, arm, scratch)
        private = [case.suite.eval_dir, *self._outputs, *self._earlier_suites(plan, arm, under_test)]
        plugins = with_dependencies(tuple(each for each in under_test if not each.is_project))
        hashes = []
        hidden_in_plugins: list[Path] = []
        for plugin in plugins:
            files = self.survey(plugin.path, tuple(private), at_a_glance=at_a_glance)
            hashes.append(_plugin_hash(plugin, files.content_hash))
            hidden_in_plugins += files.hidden
        if _is_linked_out_of_suite(case):
            private.append(case.folder.resolve())
        projects = [self.survey_project(each.path, tuple(private)) for each in under_test if each.is_project]
        hashes += [project.content_hash for project in projects]
        return Job(
            case=case_for_arm(case, arm),
            grants=plan.grants,
            arm=arm,
            plugins=plugins,
            projects=tuple(projects),
            own_skills=tuple(plan.own_skills),
            sought_skills=() if arm.is_baseline else _sought_skills(plan),
            plugin_hashes=tuple(hashes),
            hidden=tuple(dict.fromkeys([*private, *hidden_in_plugins])),
            mocks=plan.mocks.for_arm(bool(plugins)),
            real_servers=self.settings.real_servers and bool(plugins),
            model=plan.model,
            mock_model=self.settings.judge_model,
            source=source_for(plan.scripts.get(arm)),
        )

    def _plugins_for(self, case: Case, arm: Arm, scratch: Path) -> tuple[Plugin, ...]:
        """The plugins that an arm loads, without their dependencies."""
        if not arm.has_plugin:
            return ()
        if arm.is_baseline and self.settings.against:
            first, *others = case.plugins
            return (self._earlier_version(first, self.settings.against, scratch), *others)
        return case.plugins

    def _earlier_suites(self, plan: Plan, arm: Arm, plugins: Sequence[Plugin]) -> list[Path]:
        """What to hide from an arm because the plugin's earlier version has a copy of the suite too."""
        against = self.settings.against
        if not against or not _has_earlier_version(plan.arms):
            return []
        eval_dir = plan.case.suite.eval_dir
        current = plan.case.plugins[0]
        if arm.is_baseline:
            if eval_dir.is_relative_to(current.path):
                return [plugins[0].path / eval_dir.relative_to(current.path)]
        elif not self._check_against(current, against):  # it is a folder, and no git revision
            return [Path(against).expanduser().resolve()]
        return []

    def _with_graders(self, plan: Plan, python: Sequence[PythonGrader]) -> Plan:
        case, settings = plan.case, self.settings
        if case.plugins and self.is_new(case.plugins[0]):
            settings = replace(settings, against=None)
        graders = _graders(plan, python)
        ablation = choose_ablation(case, settings, plan.mocks, python, plan.own_skills)
        if settings.against and _has_earlier_version(ablation.arms):
            self._check_against(case.plugins[0], settings.against)
            if not plan.combination.model:
                check_agents_model(case, settings.against)
            if self._versions_are_identical(replace(plan, arms=ablation.arms), settings.against):
                ablation = replace(ablation, arms=(Arm.WITH,), no_delta_because=IDENTICAL)
        if ablation.drops_indicators:
            graders = [replace(grader, with_only=grader.name in ablation.indicators) for grader in graders]
        # The arms take turns, so that a suite that is cut short has measured both.
        slots = []
        for number in range(1, (settings.runs or case.runs) + 1):
            for arm in ablation.arms:
                slots.append(Slot(plan.id, arm, number))
        plan = replace(
            plan,
            graders=tuple(graders),
            bar=replace(_bar(case, settings, ablation, python), cannot_fail=_cannot_fail(plan, settings)),
            arms=ablation.arms,
            ablation=ablation,
            slots=tuple(slots),
        )
        return replace(plan, graders=watched_graders(plan, is_scripted=bool(settings.scripted)))

    def _versions_are_identical(self, plan: Plan, against: str) -> bool:
        """Whether both arms would load the same files, by the hashes that reuse goes by."""
        key = plan.case.suite.eval_dir, plan.case.plugins
        if key not in self._identical:
            with tempfile.TemporaryDirectory(prefix="plugin-eval-") as scratch:
                current, earlier = (self.job(plan, arm, Path(scratch)) for arm in plan.arms)
            is_same = _loaded_by(current) == _loaded_by(earlier)
            self._identical[key] = is_same and has_same_surroundings(plan.case.plugins[0], against)
        return self._identical[key]


def _sought_skills(plan: Plan) -> tuple[str, ...]:
    scored = {grader.name for grader in plan.graders if not grader.with_only}
    linter = CallLinter(plan.case, plan.mocks.tool_names, plan.mocks.program_names)
    patterns: list[str] = []
    for spec in specs_of(plan.case):
        if spec.name in scored or spec.name in plan.bar.required:
            patterns += linter.other_skills(spec)
    return tuple(patterns)


def _has_earlier_version(arms: Iterable[Arm]) -> bool:
    return any(arm.is_baseline and arm.has_plugin for arm in arms)


def _loaded_by(job: Job) -> object:
    return [plugin.name for plugin in job.plugins], job.plugin_hashes


def _is_linked_out_of_suite(case: Case) -> bool:
    """Whether the case's folder is reached through a link, so that hiding the suite does not hide it."""
    eval_dir = case.suite.eval_dir
    return case.folder.is_relative_to(eval_dir) and not case.folder.resolve().is_relative_to(
        eval_dir.resolve()
    )


def _plugin_hash(plugin: Plugin, content_hash: str) -> str:
    """Add the marketplace entry to the hash. It is a part of its plugin, though outside the folder."""
    if plugin.entry:
        return hash_of([content_hash, plugin.entry.definition])
    return content_hash


def _graders(plan: Plan, python: Sequence[PythonGrader]) -> list[Grader]:
    context = GradingContext(case=plan.case, own_skills=plan.own_skills)
    written = [from_spec(spec, context) for spec in specs_of(plan.case)]
    if plan.case.source == "python":  # a test's body is its first grader
        return [*map(from_python, python), *written]
    return [*written, *map(from_python, python)]


def _bar(case: Case, settings: Settings, ablation: Ablation, python: Sequence[PythonGrader]) -> Bar:
    """What a case must reach to pass. Its own values come before those of the command line."""
    gates = case.gates
    required = list(gates.required)
    for grader in python:
        if grader.required:
            required.append(grader.name)
    threshold = settings.threshold if gates.threshold is None else gates.threshold
    strictly = case.route is not None and not case.route.fires and "threshold" not in case.inherited
    is_our_threshold = case.is_routing and "threshold" not in case.inherited
    if gates.pass_rate is not None:
        if gates.threshold is None and settings.threshold == 0:
            threshold = Settings.threshold  # at 0 every case would be a hit, and the set could not fail
    elif settings.fail_on_regression and is_our_threshold and settings.threshold < threshold:
        # Over many prompts, that threshold would raise the false alarms which this gate is there to avoid.
        threshold, strictly = settings.threshold, False
    return Bar(
        threshold=threshold,
        strictly=strictly,
        min_delta=min_delta_of(case, settings, ablation),
        required=tuple(dict.fromkeys(required)),
        must_fire=ablation.indicators if settings.require_fired else (),
        outside_delta=ablation.outside_delta,
        no_delta_because=ablation.no_delta_because,
    )


def _cannot_fail(plan: Plan, settings: Settings) -> tuple[str, ...]:
    """The graders that any run would pass, in either arm."""
    setup = RunSetup(
        case=plan.case,
        settings=settings,
        granted_tools=plan.grants.available,
        mcp_tools=plan.mocks.tool_names,
        programs=plan.mocks.program_names,
        two_arms=True,
        prepared_workspace=True,
    )
    return tuple(spec.name for spec in specs_of(plan.case) if spec.why_it_cannot_fail(setup))


def _with_scripts(plan: Plan) -> Plan:
    """Add each arm's script, which must have a vote for each judged grader."""
    from pytest_plugin_eval.suite.script_file import SCRIPT_FILE, load_scripts

    scripts = load_scripts(plan.case, plan.arms, plan.combination.suffix)
    missing = []
    for arm, script in scripts.items():
        for grader in plan.graders:
            if grader.judged and grader.applies_to(arm) and grader.name not in script.votes:
                name = grader.name
                message = f"`{arm}` has no vote for the grader {name}; add `judge: {{{name}: PASS}}`"
                missing.append(Problem(path=plan.case.folder / SCRIPT_FILE, message=message))
    if missing:
        raise LoadError(*missing)
    return replace(plan, scripts=scripts)
