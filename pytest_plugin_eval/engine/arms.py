"""Chooses a case's arms, and the graders on which they can fairly be compared."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.grading.spec import specs_of
from pytest_plugin_eval.mocks.loading import MockSet
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.trace import chosen_skill
from pytest_plugin_eval.plugin.agents import agents_called
from pytest_plugin_eval.plugin.skill_aliases import listed_names
from pytest_plugin_eval.results.scoring import NO_FAIR_GRADER
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.lint.plugin_only import PluginOnly

_NAMED_PART = re.compile(
    r"(?<![\w/.:-])(?:/|@agent-|@\"?)?(?P<full>[\w-]+(?::[\w-]+)+)"
    r"|(?<![\w/.:-])/(?P<command>[\w-]++)(?![/:]\S|\.\w)"
    r"|(?<!\w)@(?:agent-|\"(?=[\w-]+ \(agent\)))(?P<agent>[\w-]++)(?!:\w)",
    re.ASCII,
)
_VERB_BEFORE = re.compile(
    r"\b(?P<verb>run|invoke|execute|call|try|ask|start|launch|then|use|do an?)(?: the)? [`'\"*]*$",
    re.IGNORECASE,
)
# Before that verb, these show that the part is only spoken of: "How do I run", "tells people to run".
_NO_REQUEST = re.compile(
    r"(\b(not|never|may|can|I|we|they)|n['\u2019]t|(?<!you)(?<!want)(?<!need)(?<!like) to) $", re.IGNORECASE
)
_SAYS_WHAT_FOR = re.compile(
    r"""[`'"*]*(?: \(agent\)")?(?: (?:skill|command|agent|subagent))? """
    r"(?P<link>to|and|if)\s(?!see |find out |get started)\w+ \S"
)
_END_OF_A_SENTENCE = re.compile(r"\w[.!?;]\s|\S\s*\n")


@dataclass(frozen=True, kw_only=True)
class Ablation:
    """How a case is compared. Graders are given by name."""

    arms: tuple[Arm, ...] = (Arm.WITH,)
    indicators: tuple[str, ...] = ()  # they say that the plugin was used, not that the work was good
    # Indicators leave the score, as in any two-arm case. This also holds when only the baseline was dropped.
    drops_indicators: bool = False
    outside_delta: tuple[str, ...] = ()  # scored, but settled in the baseline
    no_delta_because: str | None = None
    warnings: tuple[str, ...] = ()


def choose_ablation(
    case: Case, settings: Settings, mocks: MockSet, python: Sequence[PythonGrader], own_skills: Sequence[str]
) -> Ablation:
    """Decide how a case is compared.

    A baseline is paid for only when it can give a fair Δ, or when the user asks for it.
    """
    is_asked_for = settings.ablation == "with-without"
    if not case.plugins and (is_asked_for or settings.against or settings.min_delta is not None):
        raise UserError(
            'a Δ was asked for, but no plugin was found; add `plugins: ["../.."]` or pass --eval-plugin'
        )
    indicators = _indicators(case, mocks, python)
    one_arm = Ablation(indicators=indicators)
    if not case.plugins or settings.ablation == "none":
        return one_arm
    # An edited description is a common cause of a regression, so that gate compares routing prompts too.
    if case.is_routing and not (settings.against and settings.fail_on_regression):
        return one_arm

    baseline = Arm.AGAINST if settings.against else Arm.WITHOUT
    names = [spec.name for spec in case.graders] + [grader.name for grader in python]
    two_arms = replace(one_arm, arms=(Arm.WITH, baseline), drops_indicators=len(indicators) < len(names))
    if baseline.has_plugin:
        return two_arms  # both arms can meet every grader
    if case.history_file and not is_asked_for:
        if case.baseline_prompt:
            unused = "baseline_prompt is not used: with a history_file, pass --eval-ablation with-without"
            return replace(one_arm, warnings=(unused,))
        return one_arm

    scored = names
    if two_arms.drops_indicators:
        scored = [name for name in names if name not in indicators]
    settled = _settled_in_baseline(plugin_parts(case, mocks), python)
    outside_delta = tuple(name for name in scored if name in settled)
    two_arms = replace(two_arms, outside_delta=outside_delta)
    unknown_command = _why_the_baseline_cannot_follow(case, own_skills)
    if scored and settled.issuperset(scored):
        reason = NO_FAIR_GRADER
        if is_asked_for:
            return replace(two_arms, no_delta_because=reason)
    elif unknown_command:
        reason = unknown_command
        if is_asked_for:
            return replace(two_arms, warnings=(reason,))
    else:
        return two_arms
    return replace(two_arms, arms=(Arm.WITH,), outside_delta=(), no_delta_because=reason)


def plugin_parts(case: Case, mocks: MockSet) -> PluginOnly:
    shared = mocks.for_arm(with_plugin=False).names
    return PluginOnly(case=case, plugin_mocks=mocks.tool_names - shared, shared_mocks=shared)


def case_for_arm(case: Case, arm: Arm) -> Case:
    """The case with the prompt that this arm is given."""
    if case.baseline_prompt and not arm.has_plugin:
        return replace(case, prompt=case.baseline_prompt)
    return case


def _indicators(case: Case, mocks: MockSet, python: Sequence[PythonGrader]) -> tuple[str, ...]:
    names = []
    for spec in specs_of(case):
        if spec.is_indicator(mocks_are_plugin_only=mocks.plugin_only):
            names.append(spec.name)
    for grader in python:
        if grader.arm == "with-only":
            names.append(grader.name)
    return tuple(names)


def _settled_in_baseline(plugin_only: PluginOnly, python: Sequence[PythonGrader]) -> set[str]:
    """The graders whose verdict is known in advance for a run without the plugin.

    With `arm: both`, the author asks for the arms to be compared on such a grader all the same.
    """
    settled = set()
    for spec in specs_of(plugin_only.case):
        has_nothing_to_read = spec.reads == "mock_calls" and not plugin_only.shared_mocks
        if has_nothing_to_read or (spec.arm != "both" and spec.needs_plugin(plugin_only)):
            settled.add(spec.name)
    for grader in python:
        if grader.arm != "both" and plugin_only.is_needed_by_python(grader.source):
            settled.add(grader.name)
    return settled


def _why_the_baseline_cannot_follow(case: Case, own_skills: Sequence[str]) -> str | None:
    """Name a part of the plugin that the baseline would be asked to run."""
    messages = [(case.baseline_prompt or case.prompt, "set baseline_prompt to ask it in plain words")]
    messages += [(reply.say, "write that reply in plain words") for reply in case.replies]
    for text, advice in messages:
        part = _own_command(text, case, own_skills) or _own_part_asked_for(text, case, own_skills)
        if part:
            return f"the baseline has no {part}; {advice}"
    return None


def _own_command(prompt: str, case: Case, own_skills: Sequence[str]) -> str | None:
    """The plugin's command or skill that the prompt starts, as it was typed."""
    typed = re.match(r"\s*/(\S+)", prompt)
    if typed and chosen_skill(listed_names([typed[1]], case.plugins), own_skills):
        return f"/{typed[1]}"
    return None


def _own_part_asked_for(text: str, case: Case, own_skills: Sequence[str]) -> str | None:
    """The first command, skill or agent of the plugin whose name stands in for a task in the text."""
    for found in _NAMED_PART.finditer(text):
        skill = chosen_skill(
            listed_names([found["full"] or found["command"] or ""], case.plugins), own_skills
        )
        agents = agents_called(found["full"] or found["agent"] or "", case.plugins)
        if (skill or agents) and _stands_in_for_the_task(found, text):
            return skill or agents[0]
    return None


def _stands_in_for_the_task(part: re.Match[str], text: str) -> bool:
    """Whether the text asks for the part, and does not say in its own words what is to be done."""
    rest = _SAYS_WHAT_FOR.match(text, part.end())
    is_in_a_code_block = text.count("```", 0, part.start()) % 2
    if is_in_a_code_block or (rest and rest["link"] == "to"):
        return False
    before = text[max(0, part.start() - 200) : part.start()]
    asked = _VERB_BEFORE.search(before)
    if asked is None:  # it opens the text, or follows words that we cannot read
        return part[0].startswith("@") or not re.search("[A-Za-z]", before)
    if _NO_REQUEST.search(before, 0, asked.start()):
        return False
    is_only_a_means = asked["verb"].lower() == "use" and (rest or _END_OF_A_SENTENCE.search(before))
    return not is_only_a_means
