"""A new type of grader is one class and one line in the registry."""

from typing import Literal

import pytest

from pytest_plugin_eval import Run
from pytest_plugin_eval.engine.grader_results import result_of
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading import registry
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.spec import GraderSpec, Mistake
from pytest_plugin_eval.grading.targets import WrittenTarget, text_of
from pytest_plugin_eval.model.suite import Suite
from pytest_plugin_eval.model.verdict import Verdict
from pytest_plugin_eval.report import wording
from pytest_plugin_eval.results.document import GraderDefinition
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.loading import entries_in


class EndsWithGrader(GraderSpec):
    body_field = "text"

    type: Literal["ends_with"] = "ends_with"
    text: str
    target: WrittenTarget = "last_message"

    def grade(self, run, context):
        found = text_of(run, self.target)
        return Verdict.of(found.endswith(self.text), f"ends with {found[-len(self.text) :]!r}")

    def describe(self):
        return f"an ending of {self.text!r}"

    def lint(self):
        if self.text.isspace():
            yield Mistake("text", "give more than blanks")

    @property
    def reads(self):
        return self.target


@pytest.fixture
def plan(project, monkeypatch):
    monkeypatch.setattr(registry, "GRADER_TYPES", [*registry.GRADER_TYPES, EndsWithGrader])

    def make(frontmatter, body=""):
        case_file = project.write("evals/a/prompt.md", "Say bye.")
        project.write("evals/a/graders/g.md", f"---\n{frontmatter}\n---\n{body}")
        [entry] = entries_in(
            case_file, Suite(root=project.root, eval_dir=project.root / "evals", plugin=None)
        )
        return Planner(Settings()).plan("a", entry.load())

    return make


@pytest.mark.parametrize(("reply", "passed"), [("Well, bye", True), ("Well, hi!", False)])
def test_it_is_read_from_a_file_and_grades(plan, reply, passed):
    [graded] = grade(Run.sample(reply), plan("type: ends_with\nweight: 2", "bye").graders, ask=None)

    result = result_of(graded)
    assert graded.verdict.score == passed
    assert (result.passed, result.weight, result.explanation) == (passed, 2, f"ends with {reply[-3:]!r}")


@pytest.mark.parametrize(
    ("frontmatter", "message"),
    [
        ("type: ends_wth\ntext: a", r"g.md:2: unknown type 'ends_wth'; did you mean 'ends_with'\?"),
        ("type: ends_with\ntext: a\ntargt: trace", r"g.md:4: unknown key 'targt'; did you mean 'target'\?"),
        ("type: ends_with\ntext: ' '", "g.md:3: give more than blanks"),
        ("type: ends_with\ntext: a\ntarget: mock_calls", "cannot pass.*the case has no mocks"),
    ],
)
def test_its_mistakes_are_found_before_any_run(plan, frontmatter, message):
    with pytest.raises(LoadError, match=message):
        plan(frontmatter)


def test_reports_say_what_it_wants(plan):
    definition = GraderDefinition(name="g", type="ends_with", config={"text": "bye"})

    assert wording.wanted(definition) == "an ending of 'bye'"
