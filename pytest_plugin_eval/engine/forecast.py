"""What a session would do and cost, worked out without starting anything."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pytest_plugin_eval.agent.inputs.fingerprint import fingerprint
from pytest_plugin_eval.agent.inputs.surroundings import surroundings
from pytest_plugin_eval.engine.plan import Plan, Planner
from pytest_plugin_eval.engine.run_inputs import may_reuse
from pytest_plugin_eval.grading.grader import Grader
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import find_credentials
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import DAY, RECIPE, REQUEST, hashes_of
from pytest_plugin_eval.model.slot import Slot
from pytest_plugin_eval.plugin.format_1_hash import first_release_inputs
from pytest_plugin_eval.results.document import Result, RunResult
from pytest_plugin_eval.store.candidates import Candidates, CannotStandError
from pytest_plugin_eval.store.example_votes import folders_with_votes
from pytest_plugin_eval.store.folder import RESULT_FILE
from pytest_plugin_eval.store.reuse import StoredRuns, Wanted

_RESULTS_READ = 20
_KNOWN_ONLY_IN_A_SESSION = ("workspace", RECIPE, REQUEST, DAY)


def forecast(
    plans: Sequence[Plan],
    planner: Planner,
    claude: Claude | None,
    earlier: Sequence[Path],
    root: Path,
    examples: Sequence[Grader] = (),
) -> str:
    """The line that `--collect-only` ends with. `earlier` are the folders of earlier results.

    `examples` has the grader of each selected example.
    """
    settings = planner.settings
    plan_of: dict[Slot, Plan] = {}
    for plan in plans:
        plan_of |= dict.fromkeys(plan.slots, plan)
    reusable: set[Slot] = set()
    if claude and earlier:
        reusable = _reusable(plans, planner, claude, earlier, root)
    fresh = []
    if not settings.regrade:
        fresh = [slot for slot in plan_of if slot not in reusable]

    replayable: set[Slot] = set()
    if settings.reuse == "unchanged" and not settings.regrade:
        replayable = {slot for slot in plan_of if _may_be_replayed(slot, reusable)}
        reusable -= replayable
        fresh = [slot for slot in plan_of if slot not in reusable]
    surely_fresh = [slot for slot in fresh if slot not in replayable]

    reuse = f"{len(reusable)} can be {'regraded' if settings.regrade else 'reused'}"
    if replayable:  # only a replay can tell, and that would run hooks
        least_reused = 0 if any(plan.case.scaffold_script for plan in plans) else len(reusable)
        reuse = f"{least_reused} to {len(reusable) + len(replayable)} can be reused"
    elif reusable and any(plan.case.scaffold_script for plan in plans):
        reuse = f"up to {reuse}"  # a scaffold is not run for this, so what it would leave is not known

    # A grader takes two or three votes. A stored run needs new ones only if a rubric or the judge has
    # changed, which is found out later.
    least = 2 * _judged_graders(surely_fresh, plan_of)
    most = 3 * _judged_graders([*fresh, *reusable], plan_of)
    if not settings.scripted:
        questions = sum(grader.judge_questions for grader in examples)
        most += 3 * questions
        if settings.reuse == "none" or not folders_with_votes(earlier):
            least += 2 * questions
    judge_calls = f"{least} to {most}" if most else "0"

    if settings.scripted:
        cost = "$0.00 (scripted)"
    else:
        cost = _estimate(fresh, earlier)
        if replayable and cost.startswith("$"):
            cost = f"{_estimate(surely_fresh, earlier)} to {cost}"
        if most and not fresh:
            cost += " and the judge's"
    calls = f"{judge_calls} judge calls"
    if examples:
        calls = f"{len(examples)} grader examples, {calls}"
    users_calls = _played_replies(fresh, plan_of)
    if users_calls:
        calls += f", up to {users_calls} for the played user"
    return f"plan: {len(plan_of)} runs, {reuse}, {calls}, estimated cost {cost}"


def _may_be_replayed(slot: Slot, stored: set[Slot]) -> bool:
    """An earlier version needs no stored run, since it may replay the plugin's new ones."""
    return slot.arm is Arm.AGAINST or (slot.arm is Arm.WITH and slot in stored)


def _played_replies(slots: Iterable[Slot], plan_of: Mapping[Slot, Plan]) -> int:
    count = 0
    for slot in slots:
        case = plan_of[slot].case
        if case.user and case.is_conversation:
            count += case.max_replies
    return count


def _judged_graders(slots: Iterable[Slot], plan_of: Mapping[Slot, Plan]) -> int:
    count = 0
    for slot in slots:
        for grader in plan_of[slot].graders:
            if grader.applies_to(slot.arm):
                count += grader.judge_questions
    return count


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
        for plan in plans:
            for arm in plan.arms:
                job = planner.job(plan, arm, Path(scratch))
                if not may_reuse(job, settings):
                    continue
                inputs = fingerprint(
                    job, workspace=None, env=env, claude_version=claude.version, credentials=credentials
                )
                inputs |= hashes_of(surroundings(job))
                if settings.reuse == "unchanged" and not settings.regrade and arm.has_plugin:
                    slots = [slot for slot in plan.slots if slot.arm == arm]
                    with contextlib.suppress(CannotStandError):
                        found.update(
                            Candidates(stored, Path(scratch)).folders_for(slots, Wanted(fingerprint=inputs))
                        )
                    continue
                as_first_release = first_release_inputs(job) if settings.regrade else {}
                wanted = Wanted(fingerprint=inputs, as_first_release=as_first_release)
                for slot in plan.slots:
                    if slot.arm == arm and stored.take(slot, wanted):
                        found.add(slot)
    return found


def _estimate(slots: Sequence[Slot], earlier: Sequence[Path]) -> str:
    """Price each run at what its case and arm last cost. One that has never run costs the others' mean."""
    if not slots:
        return "$0.00"
    known = _last_costs({(slot.case, slot.arm) for slot in slots}, earlier)
    if not known:
        return "unknown (no earlier result)"
    mean = statistics.fmean(known.values())
    return f"${sum(known.get((slot.case, slot.arm), mean) for slot in slots):.2f}"


def _last_costs(wanted: set[tuple[str, Arm]], earlier: Sequence[Path]) -> dict[tuple[str, Arm], float]:
    """The mean cost of a run, by case and arm, from the latest results that have one."""
    known: dict[tuple[str, Arm], float] = {}
    for folder in sorted(earlier, reverse=True)[:_RESULTS_READ]:
        if wanted <= known.keys():
            break
        try:
            result = Result.from_json((folder / RESULT_FILE).read_bytes())
        except (OSError, ValueError):
            continue
        if result.scripted:
            continue
        for case in result.cases:
            for arm, runs in case.arms.items():
                costs = _known_costs(runs)
                if costs:
                    known.setdefault((case.id, arm), statistics.fmean(costs))
    return known


def _known_costs(runs: Iterable[RunResult]) -> list[float]:
    costs = []
    for run in runs:
        if run.score is not None and not run.cost_unknown:
            costs.append(run.cost_usd + (run.original_cost_usd or 0))
    return costs
