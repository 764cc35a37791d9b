"""Results made up for tests, and the one that the docs show.

`python tests/report/sample_results.py report.html` writes the latter's report.
"""

import sys
from pathlib import Path
from statistics import fmean

from pytest_plugin_eval.model.ending import Ending
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.results.document import (
    Abort,
    CaseAggregates,
    CaseResult,
    GateResult,
    GraderDefinition,
    GraderResult,
    LoadProblem,
    PluginInfo,
    Result,
    Route,
    RunResult,
    SetRate,
    SuiteAggregates,
    SuiteInfo,
    TokenCounts,
)
from pytest_plugin_eval.results.sets import conclude_set
from pytest_plugin_eval.results.statistics import delta_interval, effect

TONE = GraderDefinition(name="tone", type="llm", grader_markdown="Written for customers, with no jargon.")


def verdict(name="tone", passed=True, explanation="as wanted", **fields):
    return GraderResult(name=name, passed=passed, explanation=explanation, **{"weight": 1, **fields})


def run(score=1.0, **fields):
    """A run with one grader; with no score, one that an outage ended."""
    if score is None:
        return RunResult(**{"ending": Ending.API_ERROR, "error": "529 overloaded", **fields})
    graders = [verdict(passed=score == 1, explanation="as wanted" if score == 1 else "too casual")]
    return RunResult(**{"score": score, "passed": score == 1, "cost_usd": 0.04, "graders": graders, **fields})


def scores(runs):
    return [each.score for each in runs if each.score is not None]


def case(name, first=(1, 1, 1), without=None, against=None, fired_rate=None, **fields):
    """Arms are lists of runs or of scores."""
    given = {"with": first, "without": without, "against": against}
    arms = {
        arm: [each if isinstance(each, RunResult) else run(each) for each in runs]
        for arm, runs in given.items()
        if runs is not None
    }
    for arm, runs in arms.items():
        for number, each in enumerate(runs, 1):
            each.number = number
            if each.score is not None and not each.trace_path:
                each.trace_path = f"evals/results/latest/runs/{name}/{arm}-{number}/trace.jsonl"
    totals = CaseAggregates(fired_rate=fired_rate)
    if own := scores(arms["with"]):
        totals.score, totals.pass_rate = fmean(own), fmean(score == 1 for score in own)
    complete = all(each.score is not None for runs in arms.values() for each in runs)
    if complete and (other := scores(arms.get("without", arms.get("against", [])))):
        interval = delta_interval([(own, other)])
        totals.effect = effect(interval)
        contrast = fmean(other), totals.score - fmean(other), interval
        if against:
            totals.score_against, totals.delta_against, totals.delta_against_interval = contrast
        else:
            totals.score_without, totals.delta, totals.delta_interval = contrast
    threshold = fields.setdefault("threshold", 0.8)
    status = "error" if not complete else "passed" if totals.score >= threshold else "failed"
    reasons = {"error": ["runs were not measured"], "passed": []}.get(status)
    if reasons is None:
        reasons = [f"score {totals.score:.2f} is below the threshold {threshold}"]
    defaults = {
        "status": status,
        "reasons": reasons,
        "graders": [TONE],
        "prompt_markdown": "Write the notes.",
    }
    defaults |= {
        "dir": f"evals/{name}",
        "source": "prose",
        "plugins": ["notes"],
        "id": f"evals/{name}::{name}",
    }
    return CaseResult(name=name, arms=arms, aggregates=totals, **defaults | fields)


def a_set(scores):
    """A result that is one set, with a row for each score and a pass_rate of 0.9."""
    cases = []
    for number, score in enumerate(scores):
        cases.append(
            case(f"test_label[{number}]", [score], set_id="gate", expected_to_fail=score == 0 or None)
        )
    gate = GateResult(id="gate", name="test_label", kind="pass_rate", pass_rate=SetRate(wanted=0.9))
    return result(*cases, gates=[conclude_set(gate, cases)])


def routed(prompt, skill, chosen, fires=True):
    return case(
        prompt,
        [float((each == skill) == fires) for each in chosen],
        prompt_markdown=prompt,
        threshold=0.5,
        route=Route(skill=skill, fires=fires, chosen=chosen),
    )


def result(*cases, suite=None, **fields):
    scored = [each.aggregates for each in cases if each.aggregates.score is not None]
    totals = SuiteAggregates(
        cases_total=len(cases), cases_passed=sum(each.status == "passed" for each in cases)
    )
    if scored:
        totals.overall_score = fmean(each.score for each in scored)
        totals.overall_pass_rate = fmean(each.pass_rate for each in scored)
    for arm, field in (("without", "mean_delta"), ("against", "mean_delta_against")):
        paired = [each.arms for each in cases if arm in each.arms and each.aggregates.effect]
        if pairs := [(scores(arms["with"]), scores(arms[arm])) for arms in paired]:
            setattr(totals, field, fmean(fmean(own) - fmean(other) for own, other in pairs))
            setattr(totals, f"{field}_interval", delta_interval(pairs))
            totals.effect = effect(delta_interval(pairs))
    plugin = PluginInfo(name="notes", version="1.4.0", path="plugins/notes")
    about = {"root": "plugins/notes", "ablation": "with-without", "threshold": 0.8, "plugins": [plugin]}
    defaults = {
        "started_at": "2026-11-03T09:30:00Z",
        "claude_version": "2.1.358",
        "duration_seconds": 74,
        "cost_usd": sum(each.cost_usd for one in cases for runs in one.arms.values() for each in runs),
        "status": "passed" if totals.cases_passed == len(cases) else "failed",
    }
    suite = SuiteInfo(**about | (suite or {}))
    return Result(suite=suite, cases=list(cases), aggregates=totals, **defaults | fields)


def saying(text):
    """A result with `text` in every field that holds text, and the run behind it."""
    graders = [
        verdict(text, False, text, judge_votes=[True, False, False], judge_answers=[f"FAIL\n{text}!"]),
        verdict(text + "2", True, text, evidence=text, evidence_cut=True, previously_passed=False),
        verdict(text + "3", False, text, error="outage", judge_answers=[text]),
    ]
    texts = dict.fromkeys(["error", "trace_path", "model", "reused_from", "started_at"], text)
    mocks = {"warnings": [text + "!"], "calls": {"total": text, "errors": text}}
    abort = Abort(server=text, tool=text, reason=text)
    runs = [run(0, graders=graders, warnings=[text], mocks=mocks, **texts), run(0, aborted=abort)]
    definitions = [
        GraderDefinition(name=text, type=text, grader_markdown=text),
        GraderDefinition(name=text + "2", type="regex", config={"pattern": text, "target": {"path": text}}),
    ]
    texts = dict.fromkeys(["dir", "source", "prompt_markdown", "model", "id", "content_hash"], text)
    lists = {name: [text] for name in ["advisories", "reasons", "tags", "plugins"]}
    plugin = PluginInfo(**dict.fromkeys(PluginInfo.model_fields, text))
    names = ["root", "ablation", "model_override", "judge_model", "case_filter", "against"]
    suite = dict.fromkeys(names, text) | {
        "plugins": [plugin],
        "tag_filters": [text],
        "resolved_models": [text],
    }
    made = result(
        case(text, runs, against=[1, 1], graders=definitions, **texts, **lists),
        case(text + "2", [run(None, error=text)]),
        routed(text, text, [text + "2", None]),
        suite=suite,
        partial=True,
        load_errors=[LoadProblem(case=text, file=text, line=1, message=text)],
        **dict.fromkeys(["partial_detail", "started_at", "claude_version"], text),
    )
    calls = [ToolCall(name=text, input={text: text}, result=text, denied=True)]
    return made, Run.sample(text, tool_calls=calls, files={text: text.encode(errors="replace")})


_GRADERS = [
    GraderDefinition(
        name="skill-fired", type="tool_used", config={"tool": "Skill", "input_match": "changelog"}
    ),
    GraderDefinition(
        name="has-sections", type="regex", config={"pattern": "^### (Added|Fixed)", "flags": "m"}
    ),
    GraderDefinition(
        name="warns-of-breakage",
        type="llm",
        grader_markdown="Says that --out is gone, and what to use instead.",
    ),
]
_REPLIES = {
    1: "### Breaking\n- `--out` is gone: use `--output`.\n\n### Fixed\n- Exports keep their time zone.",
    0.5: "### Added\n- A clearer `--output` flag.\n\n### Fixed\n- Exports keep their time zone.",
    0: "This release renames a flag and fixes a bug in exports.",
}


def _changelog_run(score, arm, split=False):
    votes = [True, False, True] if split else [score == 1] * 2
    reason = "It presents --output as new and never says that --out stops working."
    graders = [
        verdict("has-sections", score > 0, "matched" if score else "no match in the last message"),
        verdict(
            "warns-of-breakage",
            score == 1,
            "judge votes: "
            + " ".join("PASS" if vote else "FAIL" for vote in votes)
            + f": {reason}" * (score < 1),
            judge_votes=votes,
            judge_answers=["PASS" if vote else f"FAIL\n{reason}" for vote in votes],
            evidence=_REPLIES[score],
        ),
    ]
    if arm == "with":
        graders.insert(0, verdict("skill-fired", True, "Skill was called once", with_only=True, scored=False))
    return run(
        score,
        graders=graders,
        turns=4 if arm == "with" else 3,
        duration_seconds=11 if arm == "with" else 8,
        cost_usd=0.052 if arm == "with" else 0.037,
        tokens=TokenCounts(input=1840, output=310, cache_read=14200),
        skills=["notes:changelog"] if arm == "with" else [],
    )


def showcase():
    def changelog(name, first, without, split=False, fired_rate=1):
        return case(
            name,
            [_changelog_run(score, "with", split and number == 1) for number, score in enumerate(first)],
            [_changelog_run(score, "without") for score in without],
            fired_rate=fired_rate,
            graders=_GRADERS,
            prompt_markdown="Write the changelog for 2.1 from the commits in log.txt.",
            max_turns=10,
            timeout_seconds=300,
        )

    return result(
        changelog("groups-by-kind", [1, 1, 1], [0, 0, 0]),
        changelog("breaking-change", [1, 0.5, 0.5], [0.5, 0, 0]),
        changelog("customer-tone", [1, 1, 1], [0.5, 0, 0.5], split=True),
        changelog("skips-merge-commits", [1, 1, 1], [0, 0, 0]),
        changelog("links-tickets", [1, 1, 0.5], [0.5, 1, 0.5]),
        case("unrelated-question", [1, 1, 1], [1, 1, 1], fired_rate=0),
        scripted=True,
        tokens=TokenCounts(input=66_240, output=11_160, cache_read=511_200),
    )


def open_showcase_run(result_of_run):
    if result_of_run.score is None:
        return None
    reply = _REPLIES[result_of_run.score]
    calls = [
        ToolCall(name="Skill", input={"skill": skill}, result="Loaded") for skill in result_of_run.skills
    ]
    log = "a41f2c9 Rename --out to --output\n7be0d13 Keep the time zone in exports"
    calls.append(ToolCall(name="Read", input={"file_path": "log.txt"}, result=log))
    return Run.sample(reply, tool_calls=calls, files={"CHANGELOG.md": reply} if result_of_run.skills else {})


if __name__ == "__main__":
    from pytest_plugin_eval.report.html import write_report

    write_report(showcase(), Path(sys.argv[1]), open_showcase_run)
