"""Where routing prompts were meant to go, and where they went."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import Result, Route

NO_SKILL = "(none)"


@dataclass(frozen=True, kw_only=True)
class Cell:
    runs: int
    right: bool


@dataclass(frozen=True, kw_only=True)
class Stray:
    """A prompt with at least one run that went astray."""

    prompt: str
    wanted: str
    went: str


@dataclass(frozen=True, kw_only=True)
class Routing:
    chosen: list[str]  # the matrix's columns
    matrix: dict[str, list[Cell]]  # by what was wanted
    missed: list[Stray]  # no skill fired where one should have
    misrouted: list[Stray]  # a skill fired that should not have


def routing(result: Result) -> Routing | None:
    prompts = [(case, case.route) for case in result.cases if case.route and case.route.chosen]
    if not prompts:
        return None
    skills = sorted({skill for _, route in prompts for skill in (route.skill, *route.chosen) if skill})
    one_plugin = len({skill.partition(":")[0] for skill in skills}) == 1
    names: dict[str | None, str] = {
        skill: one_line(skill.split(":", 1)[-1] if one_plugin else skill, 60) for skill in skills
    }
    names[None] = NO_SKILL

    def wanted(route: Route) -> str:
        return names[route.skill] if route.fires else f"not {names[route.skill]}"

    counts: dict[str, tuple[Route, Counter[str | None]]] = {}
    missed: list[Stray] = []
    misrouted: list[Stray] = []
    order = {skill: place for place, skill in enumerate(names)}
    for case, route in sorted(prompts, key=lambda pair: (not pair[1].fires, order[pair[1].skill])):
        counts.setdefault(wanted(route), (route, Counter()))[1].update(route.chosen)
        wrong = Counter(skill for skill in route.chosen if not _is_right(route, skill))
        for skill, times in wrong.items():
            went = f"{names[skill]} in {times} of {len(route.chosen)}"
            stray = Stray(prompt=case.prompt_markdown or case.name, wanted=wanted(route), went=went)
            (missed if skill is None else misrouted).append(stray)
    return Routing(
        chosen=list(names.values()),
        matrix={
            label: [Cell(runs=runs[skill], right=_is_right(route, skill)) for skill in names]
            for label, (route, runs) in counts.items()
        },
        missed=missed,
        misrouted=misrouted,
    )


def _is_right(route: Route, chosen: str | None) -> bool:
    return (chosen == route.skill) == route.fires
