"""Where routing prompts were meant to go, and where they went."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import CaseResult, Result, Route

NO_SKILL = "(none)"


@dataclass(frozen=True, kw_only=True)
class Cell:
    """How many runs went one way, and whether that was the right way."""

    runs: int
    right: bool


@dataclass(frozen=True, kw_only=True)
class Stray:
    """A prompt with at least one run that went astray."""

    case: CaseResult
    prompt: str
    wanted: str
    went: str


@dataclass(frozen=True, kw_only=True)
class Routing:
    """The runs of all routing prompts, by the skill that was wanted and the one that was chosen."""

    chosen: list[str]  # the matrix's columns
    matrix: dict[str, list[Cell]]  # by what was wanted
    missed: list[Stray]  # no skill fired where one should have
    misrouted: list[Stray]  # a skill fired that should not have


def routing(result: Result) -> Routing | None:
    """Count where the routing prompts went. None if no such prompt has a measured run."""
    prompts = []
    for case in result.cases:
        if case.route and case.route.chosen:
            prompts.append((case, case.route))
    if not prompts:
        return None
    names = _skill_names([route for _, route in prompts])
    order = {skill: place for place, skill in enumerate(names)}
    prompts.sort(key=lambda pair: (not pair[1].fires, order[pair[1].skill]))

    counts: dict[str, tuple[Route, Counter[str | None]]] = {}
    missed, misrouted = [], []
    for case, route in prompts:
        wanted = names[route.skill]
        if not route.fires:
            wanted = f"not {wanted}"
        counts.setdefault(wanted, (route, Counter()))[1].update(route.chosen)
        for skill, times in Counter(route.chosen).items():
            if _is_right(route, skill):
                continue
            went = f"{names[skill]} in {times} of {len(route.chosen)}"
            stray = Stray(case=case, prompt=case.prompt_markdown or case.name, wanted=wanted, went=went)
            if skill is None:
                missed.append(stray)
            else:
                misrouted.append(stray)
    matrix = {}
    for wanted, (route, runs) in counts.items():
        matrix[wanted] = [Cell(runs=runs[skill], right=_is_right(route, skill)) for skill in names]
    return Routing(chosen=list(names.values()), matrix=matrix, missed=missed, misrouted=misrouted)


def _skill_names(routes: list[Route]) -> dict[str | None, str]:
    """The name to show for each skill, in order. It has its plugin's name only if there are several."""
    skills: set[str] = set()
    for route in routes:
        skills.update(filter(None, [route.skill, *route.chosen]))
    plugins = {skill.partition(":")[0] for skill in skills}
    names: dict[str | None, str] = {}
    for skill in sorted(skills):
        name = skill
        if len(plugins) == 1:
            name = skill.split(":", 1)[-1]
        names[skill] = one_line(name, 60)
    names[None] = NO_SKILL
    return names


def _is_right(route: Route, chosen: str | None) -> bool:
    return (chosen == route.skill) == route.fires
