"""Decides what `min_delta` means for a case that is known, before it runs, to have no Δ."""

from __future__ import annotations

from pytest_plugin_eval.engine.arms import Ablation
from pytest_plugin_eval.errors import Problem
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.results.scoring import IDENTICAL, NO_FAIR_GRADER, is_exempt_from_min_delta
from pytest_plugin_eval.settings import Settings


def min_delta_of(case: Case, settings: Settings, ablation: Ablation) -> float | None:
    """The Δ that the case must reach. A bar for many cases passes over those that have no Δ by design."""
    if _why_no_delta(case, settings, ablation):
        return None
    return _asked_for(case, settings)


def min_delta_problems(case: Case, settings: Settings, ablation: Ablation) -> list[Problem]:
    """An error if the case sets a bar that cannot be checked. A warning if it is spared one."""
    wanted = _asked_for(case, settings)
    reason = _why_no_delta(case, settings, ablation)
    if wanted is None or reason is None or case.is_routing:
        return []
    if is_exempt_from_min_delta(wanted, ablation.no_delta_because):
        return []
    is_its_own = case.gates.min_delta is not None and "min_delta" not in case.inherited
    if is_its_own and settings.ablation != "none":
        message = f"min_delta cannot be checked, since {reason}; or else remove min_delta"
        return [Problem(path=case.file, message=message)]
    return [Problem(path=case.file, message=f"min_delta is not checked, since {reason}", severity="warning")]


def _asked_for(case: Case, settings: Settings) -> float | None:
    if case.gates.min_delta is None:
        return settings.min_delta
    return case.gates.min_delta


def _why_no_delta(case: Case, settings: Settings, ablation: Ablation) -> str | None:
    """The reason, with the way to get a Δ. None if the case will have one."""
    if ablation.no_delta_because == IDENTICAL:  # its Δ is known to be 0
        return None
    if ablation.no_delta_because == NO_FAIR_GRADER:
        return f"{NO_FAIR_GRADER}; add one that checks the work"
    if ablation.no_delta_because:
        return ablation.no_delta_because
    if len(ablation.arms) > 1:
        return None
    if settings.ablation == "none" or case.is_routing:
        return "this case runs one arm"
    if not case.plugins:
        return "this case has no plugin; pass --eval-plugin"
    return "a case with a history_file runs one arm; pass --eval-ablation with-without"
