import json

import pytest
from harness import llm, regex, tool_used
from inner_tests import expect_tests, run_tests, verdicts, write_python

from pytest_plugin_eval import Case, call, say
from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.suite.script_file import load_scripts


def history():
    common = {"sessionId": "0b5a2c0e-6f0e-4a53-9f0e-1d2c3b4a5f60", "timestamp": "2026-01-01T00:00:00.000Z"}
    turns = [
        {"type": "user", "uuid": "u1", "parentUuid": None, "message": {"role": "user", "content": "Earlier"}},
        {
            "type": "assistant",
            "uuid": "a1",
            "parentUuid": "u1",
            "message": {"role": "assistant", "content": [{"type": "text", "text": "Earlier reply"}]},
        },
    ]
    return "\n".join(json.dumps(common | turn) for turn in turns)


def test_scripts_play_every_part_of_a_suite(project, model):
    """With workers; the examples are played without."""
    project.env["ANTHROPIC_API_KEY"] = None
    project.case(
        "delegates",
        graders={"read": tool_used("Read"), "greets": regex("^hello$")},
        allowed_tools=["Agent", "Read"],
    )
    project.write(
        "evals/delegates/script.yaml",
        """
        with:
          turns: [{call: Agent, input: {description: Look, prompt: Look around}}, {say: hello}]
          subagent: [{call: Read, input: {file_path: a.txt}}, {say: Nothing here.}]
        """,
    )
    project.case("resumes", yaml={"context": {"history_file": "history.jsonl"}})
    project.write("evals/resumes/history.jsonl", history())
    project.write("evals/resumes/script.yaml", "with: {turns: [{say: hello}, {say: too far}]}")
    project.case("mocked", graders={"answer": regex("hits.*3", target="mock_calls"), "tone": llm()})
    project.markdown("evals/mocked/mocks/wiki/ask.md", {"type": "agent"}, "Answer like a wiki.")
    project.write(
        "evals/mocked/script.yaml",
        """
        with:
          turns: [{say: Asking., call: mcp__wiki__ask, input: {q: x}}, {say: Three.}]
          mocks: {ask: {hits: 3}}
          judge: {tone: [PASS, FAIL, PASS]}
        """,
    )
    project.case("no-script")
    project.case("no-vote", graders={"tone": llm()})
    project.write("evals/no-vote/script.yaml", "with: {turns: [{say: hello}]}")
    write_python(
        project,
        "evals/test_rows.py",
        """
        @pytest.mark.parametrize("word", ["own", "shared"])
        @pytest.mark.eval_case("Say {word}", runs=1)
        def test_row(run, word):
            assert run.last_message == word
            assert_llm(run, "It is polite.")
        """,
    )
    project.write(
        "evals/script.yaml",
        """
        cases:
          test_row: {with: {turns: [{say: shared}], judge: {test_row: PASS}}}
          test_row[own]: {with: {turns: [{say: own}], judge: {test_row: "FAIL\\nRude."}}}
        """,
    )

    outcome, tests = run_tests(project, "evals", "-n2", "--eval-scripted", "--eval-ablation=none")

    outcome.expect(1, "scripted")
    expect_tests(
        tests,
        {
            "delegates": ["passed"],
            "resumes": ["passed"],
            "mocked": ["passed"],
            "no-script": ["error", "evals/no-script/script.yaml: not found"],
            "no-vote": ["error", "add `judge: {tone: PASS}`"],
            "test_row[own]": ["failure", "Rude."],
            "test_row[shared]": ["passed"],
        },
    )
    assert verdicts(outcome.case("mocked"))["tone"]["judgeVotes"] == [True, False, True]
    assert (model.everything_seen, outcome.json["costUsd"]) == ("", 0)


def load(folder, text, *, name="greet", arms=("with",), file="script.yaml"):
    (folder / file).write_bytes(text.encode())
    return load_scripts(
        Case(name=name, suite=None, file=folder / "prompt.md", source="prose", prompt=""), arms
    )


def test_a_missing_part_comes_from_the_level_above(tmp_path):
    text = (
        "\ufeffwithout: {turns: [{say: top}]}\r\ncases:\r\n"
        "  test_x[a]: {with: {turns: [{say: Look, call: Read, input: {tool: x}}]}}\r\n"
    )
    scripts = load(tmp_path, text, name="test_x[a]", arms=("with", "without", "against"))
    assert scripts["with"].turns == scripts["against"].turns == [say("Look") + call("Read", tool="x")]
    assert scripts["without"].turns == [say("top")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no `with:` part for greet; add one"),
        ("with:\n  turn: []", ":2: unknown key 'turn'; did you mean 'turns'?"),
        ("with:\n  turns:\n    - input: {a: 1}", ":3: "),
        ("with:\n  turns:\n    - hello", "needs `say: TEXT`"),
        ("with:\n  turns:\n    - {call: Read, file_path: a}", "arguments go under `input`"),
        ("with:\n  turns:\n    - says: hello", "did you mean 'say'?"),
        ("with:\n  turns:\n    - say: 42", ":3: "),
        ("with:\n  turns: [{say: a}]\n  judge: {tone: PAS}", "must be PASS or FAIL"),
        ("with:\n  turns: [{call: Read, input: {a: .nan}}]", ":2: "),
        ("with:\n  turns: [{call: bash}]", "did you mean 'Bash'?"),
        ("cases:\n  greet: {}\n  greet: {with: {turns: [{say: a}]}}", ":3: 'greet' is written twice"),
        ("cases:\n  gret: {with: {turns: [{say: a}]}}", "did you mean 'gret'?"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(LoadError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


def test_a_misnamed_script_is_pointed_out(tmp_path):
    with pytest.raises(LoadError, match=r"rename script\.yml"):
        load(tmp_path, "", file="script.yml")
