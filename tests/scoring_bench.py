"""Scores a case on made-up runs, with no session."""

from dataclasses import replace

from harness import regex

from pytest_plugin_eval import Run, call
from pytest_plugin_eval.engine.build_result import case_result
from pytest_plugin_eval.engine.case_record import record_case
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.engine.records import RunRecord
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.python.functions import PythonGrader
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.results.document import RunResult
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import entries_in

GOOD, BAD = Run.sample("hello"), Run.sample("go away")
FIRED = Run.sample("hello", tool_calls=[call("Skill", skill="demo:greet"), call("Glob", pattern="*")])


class Bench:
    """Plans one case, and scores it on made-up runs."""

    def __init__(self, project):
        project.markdown("agents/review.md", {"name": "reviewer", "description": "Reviews"}, "Review.")
        self.project = project
        self.judge = lambda request: "PASS" if "hello" in request.evidence else "FAIL"
        self.requests = []
        self.is_real_model = False

    def case(self, grader, listed=(), **fields):
        self.body = grader if callable(grader) else None
        graders = {"answer": regex(".")}
        if self.body is None:
            graders["g"] = grader
        self.project.case("a", "Welcome me.", graders=graders, allowed_tools=list(listed), **fields)
        self.file = self.project.root / "evals/a/prompt.md"

    def row(self, *expectations, prompt="Welcome me.", **fields):
        self.body = None
        rows = {"evals": [{"prompt": prompt, "expectations": expectations, **fields}]}
        self.file = self.project.write("evals/evals.json", rows)

    def score(self, with_plugin, baseline, **options):
        root = self.project.root
        [entry] = entries_in(self.file, Suite(root=root, eval_dir=root / "evals", plugin=read_plugin(root)))
        self.planner = Planner(Settings(runs=1, **options))
        body = self.body and PythonGrader(name="g", function=self.body)
        self.plan = self.planner.plan("a", entry.load(), body)
        records = {}
        for slot, run in zip(self.plan.slots, [with_plugin, baseline], strict=True):
            graded = grade(
                replace(run, arm=slot.arm), self.plan.graders, self._ask, by_real_model=self.is_real_model
            )
            failure = next((each.failure for each in graded if each.failure), None)
            description = RunResult(graders=list(map(result_of, graded)), started_at="today")
            records[slot] = RunRecord(slot=slot, description=description, failure=failure)
        return case_result(record_case(self.plan, self.plan.slots, []), records)

    def _ask(self, request):
        self.requests.append(request)
        return self.judge(request)


def figures(case):
    return case.status, case.aggregates.score, case.aggregates.delta
