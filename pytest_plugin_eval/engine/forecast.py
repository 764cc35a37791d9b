"""What a session would do and cost, worked out without starting anything."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.inputs.surroundings import surroundings
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import find_credentials
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import DAY, RECIPE, REQUEST, hashes_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.format_1_hash import first_release_inputs
from pytest_plugin_eval.results.document import Result
from pytest_plugin_eval.store.folder import RESULT_FILE
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted, may_reuse

_RESULTS_READ = 20
_KNOWN_ONLY_IN_A_SESSION = ("workspace", RECIPE, REQUEST, DAY)


def forecast(
    plans: Sequence[Plan], planner: Planner, claude: Claude | None, earlier: Sequence[Path], root: Path
) -> str:
    settings = planner.settings
    slots = {slot: plan for plan in plans for slot in plan.slots}
    reusable = _reusable(plans, planner, claude, earlier, root) if claude and earlier else set()
    fresh = [] if settings.regrade else [slot for slot in slots if slot not in reusable]

    def judged(chosen: Iterable[Slot]) -> int:
        graders = ((grader, slot.arm) for slot in chosen for grader in slots[slot].graders)
        return sum(grader.judged and not (grader.with_only and arm == Arm.WITHOUT) for grader, arm in graders)

    # A stored run is judged again only if a rubric or the judge has changed, which is found out later.
    least, most = 2 * judged(fresh), 3 * judged([*fresh, *reusable])
    # A scaffold is not run for this, so what it would leave is not known.
    at_most = "up to " if reusable and any(plan.case.scaffold_script for plan in plans) else ""
    judge_calls = f"{least} to {most}" if most else "0"
    if settings.scripted:
        cost = "$0.00 (scripted)"
    else:
        cost = _estimate(fresh, earlier) + (" and the judge's" if most and not fresh else "")
    use = "regraded" if settings.regrade else "reused"
    return (
        f"plan: {len(slots)} runs, {at_most}{len(reusable)} can be {use}, "
        f"{judge_calls} judge calls, estimated cost {cost}"
    )


def _reusable(
    plans: Sequence[Plan], planner: Planner, claude: Claude, earlier: Sequence[Path], root: Path
) -> set[Slot]:
    settings = planner.settings
    planned = {slot for plan in plans for slot in plan.slots}
    stored = StoredRuns(earlier, settings, planned, root, ignore=_KNOWN_ONLY_IN_A_SESSION)
    credentials = None if settings.scripted else find_credentials(claude)
    env = environment.inherited()
    found: set[Slot] = set()
    with tempfile.TemporaryDirectory(prefix="plugin-eval-") as scratch:
        for plan, arm in ((each, arm) for each in plans for arm in each.arms):
            if may_reuse(job := planner.job(plan, arm, Path(scratch)), settings):
                inputs = fingerprint(
                    job, workspace=None, env=env, claude_version=claude.version, credentials=credentials
                )
                inputs |= hashes_of(surroundings(job))
                wanted = Wanted(
                    fingerprint=inputs, as_first_release=first_release_inputs(job) if settings.regrade else {}
                )
                found.update(slot for slot in plan.slots if slot.arm == arm and stored.take(slot, wanted))
    return found


def _estimate(slots: Sequence[Slot], earlier: Sequence[Path]) -> str:
    """Each run at what its case's runs last cost; a case that has never run, at the mean of the others."""
    known: dict[tuple[str, str], float] = {}
    wanted = {slot[:2] for slot in slots}
    for folder in sorted(earlier, reverse=True)[:_RESULTS_READ]:
        if wanted <= known.keys():
            break
        with contextlib.suppress(OSError, ValueError):
            result = Result.from_json((folder / RESULT_FILE).read_bytes())
            for case in () if result.scripted else result.cases:
                for arm, runs in case.arms.items():
                    priced = (run for run in runs if run.score is not None and not run.cost_unknown)
                    if costs := [run.cost_usd + (run.original_cost_usd or 0) for run in priced]:
                        known.setdefault((case.id, arm), statistics.fmean(costs))
    if slots and not known:
        return "unknown (no earlier result)"
    mean = statistics.fmean(known.values()) if known else 0
    return f"${sum(known.get(slot[:2], mean) for slot in slots):.2f}"
