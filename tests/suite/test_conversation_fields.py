"""`replies`, `user` and `max_replies`, as people write them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suite_files import brief, failure, fenced, one_entry

from pytest_plugin_eval.agent.conversation.played_user import is_done
from pytest_plugin_eval.agent.conversation.protocol import Question
from pytest_plugin_eval.agent.conversation.user import User, most_exchanges
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import resolve_grants
from pytest_plugin_eval.model.replies import SetReply, given_reply
from pytest_plugin_eval.report.replies import difference
from pytest_plugin_eval.results.document import CaseResult, ReplyResult, RunResult
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.case_inputs import fingerprint_inputs
from pytest_plugin_eval.suite.conversation_fields import why_no_questions
from pytest_plugin_eval.suite.script_file import load_scripts


@pytest.fixture
def load(tmp_path):
    return lambda fields, **files: one_entry(tmp_path, {"prompt.md": fenced(fields, "Hi"), **files}).load()


@pytest.mark.parametrize(
    ("written", "replies"),
    [
        ("replies: Yes, go on", [("Yes, go on", None)]),
        ("replies:\r\n  - No\r\n  - |\r\n    Two\r\n    lines\r\n", [("No", None), ("Two\nlines", None)]),
        ("replies: {when: 'ok ', say: Fine}", [("Fine", "ok ")]),
        ("replies: []", []),
    ],
)
def test_replies_are_read(load, written, replies):
    case = load(written)
    assert (list(case.replies), case.is_conversation) == (replies, bool(replies))
    assert ("replies" in fingerprint_inputs(case, loads_plugin=False)) == bool(replies)


@pytest.mark.parametrize(
    ("written", "line", "advice"),
    [
        ("replies:\n  - a\n  - 2", 4, "put it in quotes"),
        ("replies:\n  - a\n  -", 4, "is empty"),
        ("replies:\n  - Use this: SQLite", 3, "quote text that has ': '"),
        ("replies:\n  - {wen: a, say: b}", 3, "did you mean 'when'"),
        ("replies:\n  - {when: a, say: Yes, go on}", 3, "or a comma"),
        ("replies:\n  - when: a", 3, "has no `say`"),
        ("replies:\n  - say: a\n    when: (", 4, "does not compile"),
        ("replies:\n  - say: a\n    when: (?i)a", 4, "when takes no flags"),
        (f"replies: {['a'] * 101}", 2, "the limit is 100"),
        ("user: ' '", 2, "is empty"),
        ("user: a\nmax_replies: 0", 3, "max_replies"),
    ],
)
def test_a_mistake_is_placed_and_explained(load, written, line, advice):
    [problem] = failure(lambda: load(written))
    assert problem.startswith(f"prompt.md:{line}: ")
    assert advice in problem


def test_max_replies_without_a_user_is_a_warning(load):
    [warning] = brief(load("replies: a\nmax_replies: 2").warnings)
    assert warning.startswith("prompt.md:3: max_replies limits only a played user")


@pytest.mark.parametrize(("reply", "arms"), [("/notes:changelog now", 1), ("/compact", 2)])
def test_a_reply_that_the_baseline_cannot_follow_gives_no_delta(load, reply, arms):
    assert len(Planner(Settings(), ()).plan("a", load(f"replies: {reply}")).arms) == arms


def test_a_script_must_play_the_user(load):
    script = "with: {turns: [{say: a}], user: b}\nwithout:\n  turns: [{say: a}]"
    case = load("user: Anyone.", **{"script.yaml": script})
    [problem] = failure(lambda: load_scripts(case, (Arm.WITH, Arm.WITHOUT)))
    assert problem.startswith("script.yaml:2: `without` has no answers for the played user")


def test_questions_need_a_conversation_that_lists_the_tool(load):
    tool = ["AskUserQuestion"]
    case = load("replies: a")
    assert why_no_questions(case, resolve_grants(tool, (), ())) is None
    assert "add it to allowed_tools" in why_no_questions(case, resolve_grants((), (), ()))
    assert "is disallowed" in why_no_questions(case, resolve_grants(tool, (), tool))


def test_only_the_word_alone_ends_a_conversation():
    assert all(map(is_done, ["DONE", "DONE.", "**DONE**\n"]))
    assert not any(map(is_done, ["Done.", "DONE, now test it", "Not DONE"]))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    replies=st.lists(st.builds(SetReply, st.text(min_size=1), st.sampled_from([None, "a", "b"])), max_size=5),
    max_replies=st.integers(1, 4),
    heard=st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=12, max_size=12),
)
def test_a_user_who_never_tires_is_stopped_and_every_reply_reads_back(replies, max_replies, heard):
    fields = {"replies": tuple(replies), "user": "Anyone.", "max_replies": max_replies}
    case = Case(name="a", prompt="Hi", suite=None, file=None, source="prose", **fields)
    user = User(case, lambda request: "More.")
    answers = []
    for text, is_question in heard:
        user.hear(text)
        answers.append(user.answer(Question(text=text)) if is_question else user.reply())
    said = [reply for reply in answers if reply]
    numbers = [reply.number for reply in said if reply.source == "set"]
    assert len(numbers) == len(set(numbers))
    assert len(said) == len(numbers) + max_replies < most_exchanges(case)
    assert [given_reply(json.loads(json.dumps(reply.as_event()))) for reply in said] == said


@pytest.mark.parametrize(
    ("with_arm", "without", "expected"),
    [
        ([[1, 2], [1, 2]], [[1, 2], None], None),
        ([[1], []], [[], [1]], None),
        ([[1]], [None], None),
        ([[1, 2], [1]], [[1], [1]], "with #1 #2 (1 of 2), #1 (1 of 2); without #1"),
    ],
)
def test_arms_differ_by_the_set_replies_of_their_measured_runs(with_arm, without, expected):
    def run(numbers):
        if numbers is None:
            return RunResult()
        return RunResult(score=1, replies=[ReplyResult(text="a", source="set", number=n) for n in numbers])

    arms = {Arm.WITH: list(map(run, with_arm)), Arm.WITHOUT: list(map(run, without))}
    assert difference(CaseResult(name="a", dir="a", source="prose", arms=arms)) == expected
