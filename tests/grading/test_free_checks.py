import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval import Run, assert_file_exists, assert_regex, assert_tool_order, assert_tool_used
from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.grading.spec import GradingContext
from pytest_plugin_eval.grading.types.file_exists import glob_matches
from pytest_plugin_eval.grading.types.route import RouteGrader
from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.trace import ToolCall

seeded = settings(derandomize=True, database=None, deadline=None)


def outcome(check, *arguments, **options):
    try:
        return True, check(*arguments, **options)
    except AssertionError as error:
        return False, str(error)


def calling(*names):
    return Run.sample(tool_calls=[ToolCall(name=name, input={"n": n}) for n, name in enumerate(names)])


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("B+", {"flags": "i"}, (True, "/B+/i matched 'bb' in last_message")),
        ("c", {}, (False, "/c/ not found in last_message")),
        ("c", {"match": "not_contains"}, (True, "/c/ not found in last_message")),
        ("", {"match": "not_contains"}, (False, "// matched '' in last_message, where it must not")),
        ("b", {"match": "count:2"}, (True, "/b/ matched 2 times in last_message, wanted 2")),
        ("a", {"match": "count:0"}, (False, "/a/ matched once in last_message, wanted 0")),
    ],
)
def test_regex_says_what_it_found(pattern, options, expected):
    assert outcome(assert_regex, Run.sample("abb"), pattern, **options) == expected


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda run: assert_regex(run, "a", match="count: 1"), "unknown match 'count: 1'"),
        (lambda run: assert_regex(run, "(?i)a"), "Invalid"),
        (lambda run: assert_tool_used(run, "Read", max=0), "add min=0"),
        (lambda run: assert_tool_used(run, "Grep", input_match="(", min=0, max=0), "Unterminated"),
        (lambda run: assert_tool_order(run, {"name": "Read"}, "Grep"), "a tool's name or"),
        (lambda run: assert_tool_order(run, "Read", {"tool": "Read", "input": "x"}), "a tool's name or"),
    ],
)
def test_a_mistake_in_the_call_is_no_verdict(check, message):
    with pytest.raises(UserError, match=re.escape(message)):
        check(calling("Read"))


@seeded
@given(st.text("ab\n😀\ud83d\0\u2028", min_size=1), st.text("ab", min_size=1, max_size=2))
def test_the_three_matches_agree_with_plain_search(text, word):
    run = Run.sample(f".{text}")
    assert outcome(assert_regex, run, word)[0] == (word in text)
    assert outcome(assert_regex, run, word, match="not_contains")[0] == (word not in text)
    assert outcome(assert_regex, run, word, match=f"count:{text.count(word)}")[0]


@seeded
@given(
    st.lists(st.sampled_from(["A", "a", "AB"]), max_size=5), st.integers(0, 3), st.none() | st.integers(0, 2)
)
def test_tool_used_counts_exact_names(names, least, span):
    most = None if span is None else least + span
    passed, _ = outcome(assert_tool_used, calling(*names), "A", min=least, max=most)
    assert passed == (names.count("A") in range(least, 6 if most is None else most + 1))


def test_input_match_sees_json_as_javascript_writes_it():
    run = Run.sample(tool_calls=[ToolCall(name="T", input={"b": 1.0, "2": "é/", "a": 1e21}, denied=True)])
    assert outcome(assert_tool_used, run, "T", input_match=r'^{"2":"é/","b":1,"a":1e\+21}$')[0]
    assert outcome(assert_tool_used, run, "T", input_match="x", max=2) == (
        False,
        "T with input /x/ called 0 times, wanted 1 to 2",
    )


@seeded
@given(st.lists(st.sampled_from("ABC"), max_size=5), st.sampled_from("AB"), st.sampled_from("AB"))
def test_tool_order_compares_first_calls(names, before, after):
    expected = before in names and after in names and names.index(before) < names.index(after)
    assert outcome(assert_tool_order, calling(*names), before, after)[0] == expected


def test_tool_order_explains_itself():
    run = calling("A", "B", "A")
    late = {"tool": "A", "input_match": "2"}
    assert assert_tool_order(run, "B", late) == "B (call 2) came before A with input /2/ (call 3)"
    assert outcome(assert_tool_order, run, "B", "A") == (False, "B (call 2) did not come before A (call 1)")
    assert outcome(assert_tool_order, run, "A", "C") == (False, "C was never called")


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from(["a", "/", "*", "**", "**/", "?"]), max_size=5), st.text("ab/", max_size=6))
def test_a_glob_matches_what_its_regex_does(parts, path):
    glob = "".join([*parts, "*"])
    meaning = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "."}
    pattern = re.sub(r"\*\*/|\*\*|[*?]", lambda token: meaning[token[0]], glob)
    assert glob_matches(glob, path) == bool(re.fullmatch(pattern, path))


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("./a", "a", True),
        ("out", "out/b/c", True),
        ("out/", "out/b", True),
        ("o*/", "out/b/c", True),
        ("out", "outer/b", False),
        ("[a]*", "a", False),
        ("??", "😀", True),
        ("?", "😀", False),
        ("*a" * 40 + "b", "a" * 200, False),  # would backtrack for ever as a regex
    ],
)
def test_globs(glob, path, matches):
    assert glob_matches(glob, path) == matches


def test_only_new_files_exist():
    old = Files.of({"old.txt": ""}).after
    run = Run(trace="", files=Files(before=old, after={**old, **Files.of({"new.txt": ""}).after}))
    assert assert_file_exists(run, "*.txt") == "created new.txt"
    assert outcome(assert_file_exists, run, "old.txt") == (
        False,
        "no created file matches old.txt (one that was there before does not count)",
    )
    assert outcome(assert_file_exists, run, "old.txt", exists=False)[0]
    assert not outcome(assert_file_exists, run, "new.txt", exists=False)[0]


@pytest.mark.parametrize(
    ("called", "chosen"),
    [
        (["p:a", "p:b"], "p:a"),
        (["b"], "p:b"),
        (["/p:a"], "p:a"),
        (["other:b", "p:a"], "p:a"),
        (["other:a"], None),
        ([], None),
    ],
)
def test_the_first_skill_of_the_plugin_is_the_route(called, chosen):
    run = Run.sample(tool_calls=[ToolCall(name="Skill", input={"skill": skill}) for skill in called])
    context = GradingContext(case=SimpleNamespace(awaited_skill=None, plugins=()), own_skills=["p:a", "p:b"])
    for skill in ("p:a", "p:b", None):
        for fires in (True, False):
            passed = RouteGrader(name="route", skill=skill, fires=fires).grade(run, context).passed
            assert passed == (skill == chosen if fires else skill != chosen)
