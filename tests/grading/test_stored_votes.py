"""Stored votes are read on the grading thread, and only a grader that lacks one goes to the judge."""

import threading

from pytest_plugin_eval import Run
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.grade import grade
from pytest_plugin_eval.grading.grader import from_spec
from pytest_plugin_eval.grading.types.llm import LlmGrader

STORED = {
    "agreed": ["PASS", "PASS"],
    "split": ["PASS", "FAIL", "FAIL"],
    "unsettled": ["PASS", "FAIL"],
    "half": ["PASS"],
    "new": [],
}


def test_only_graders_that_lack_a_vote_are_put_to_the_judge():
    graders = [from_spec(LlmGrader(name=name, criteria="It is polite."), None) for name in STORED]
    recalled_on, asked = set(), set()

    def recall(request):
        recalled_on.add(threading.current_thread())
        if request.vote >= len(STORED[request.grader]):
            raise UserError("not stored")
        return STORED[request.grader][request.vote]

    def ask(request):
        asked.add(request.grader)
        return "PASS"

    graded = grade(Run.sample(), graders, ask, recall)

    assert [(each.grader.name, each.passed) for each in graded] == [
        (name, name != "split") for name in STORED
    ]
    assert graded[1].vote_records[0].answers == STORED["split"]
    assert asked == {"unsettled", "half", "new"}
    assert recalled_on == {threading.current_thread()}
