"""`plugin-eval show`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import REPOSITORY, llm, regex

from pytest_plugin_eval import call
from pytest_plugin_eval.commands.main import main
from pytest_plugin_eval.report.passages import Passage, printed_lines

FORMAT_1 = REPOSITORY / "tests/stored/format-1/result"
LONG_REPLY = "hello \x1b[2J[bold]" + " ".join(f"word{number}" for number in range(5000))


@pytest.fixture
def show(capsys, monkeypatch, project):
    monkeypatch.chdir(project.root)

    def show(*arguments, code=0):
        assert main(["show", *map(str, arguments)]) == code
        printed = capsys.readouterr()
        return printed.out + printed.err

    return show


def stored(project, day, *names, under="evals", change=None):
    """A copy of the stored result, with its one case under each of these names."""
    folder = project.root / under / "results" / f"2026-01-{day:02}T00-00-00-000Z"
    shutil.copytree(FORMAT_1, folder)
    document = json.loads((folder / "aggregate-result.json").read_text())
    [case] = document["cases"]
    document["startedAt"] = f"2026-01-{day:02}T00:00:00.000Z"
    document["cases"] = [{**case, "name": name, "id": f"id{number}"} for number, name in enumerate(names)]
    if change:
        change(document)
    (folder / "aggregate-result.json").write_text(json.dumps(document))
    return folder


def in_order(text, *pieces):
    place = 0
    for piece in pieces:
        assert piece in text[place:], text[place:]
        place = text.index(piece, place) + len(piece)


def test_a_run_is_printed_whole(project, model, show):
    project.write("evals/talk/start/notes.txt", "one\ntwo\n")
    project.case(
        "talk",
        "Tidy the notes.",
        graders={"greets": regex("hello"), "polite": llm()},
        workspace="start",
        replies=["Now thank me."],
        allowed_tools=["Read", "Write", "Agent"],
    )

    def agent(request):
        if "Tidy the notes." not in request.text:
            return [call("Read", file_path="notes.txt"), "It has two lines."]
        return [
            call("Agent", description="Look", prompt="Count the lines.", run_in_background=False),
            call("Read", file_path="notes.txt"),
            call("Write", file_path="notes.txt", content="one\nthree\n"),
            call("Write", file_path="new.txt", content="first\nsecond\n"),
            "Tidied.",
            LONG_REPLY,
        ]

    model.agent = agent
    model.judge = "FAIL\nIt never says thanks."
    project.one_arm("--eval-allow-tools", "Write").expect(1)
    in_order(
        show("talk", "with-1"),
        "talk[with-1]\nscored 0.50",
        "User\n  Tidy the notes.",
        "→ Agent",
        "  │ → Read (subagent 1)",
        "→ Write\n  file_path: notes.txt\n  content:\n    one\n    three\n  ← result",
        "Claude\n  Tidied.",
        "User\n  Now thank me.",
        LONG_REPLY.replace("\x1b[2J", ""),
        "asked: Count the lines.\ncalled: Read\nreported: It has two lines.",
        "created new.txt\n  first\n  second",
        "changed notes.txt",
        "  -two\n  +three",
        "✓ greets",
        "✗ polite",
        "It never says thanks.",
    )
    in_order(show("talk"), "talk: failed", "It is polite.", "── with-1 ──", "plugin-eval show talk with-1\n")
    in_order(show(), "talk", "FAILED", "report.html", "plugin-eval show talk\n")


def test_format_1_opens_by_its_folder_or_file(show):
    text = show("card", "with-1", "--result", FORMAT_1)
    in_order(text, "Write a card.", "→ Write", "Done.", "created card.txt\n  Hello", "✓ written")
    assert show("card[with-1]", "--result", FORMAT_1 / "aggregate-result.json") == text


def test_the_latest_result_that_has_the_case_is_found_from_anywhere_in_the_plugin(project, show, monkeypatch):
    stored(project, 3, "new")
    stored(project, 1, "old", "new")
    (stored(project, 2, "old") / "aggregate-result.json").write_text("{")
    (project.root / "evals/results/2026-01-04T00-00-00-000Z").mkdir()  # still running, or killed
    for folder in (".", "skills/greet", "evals/results"):
        monkeypatch.chdir(project.root / folder)
        assert "2026-01-03 00:00" in show()
        assert "did not select" not in show("new", "with-1")
        in_order(show("old", "with-1"), "2026-01-01 00:00", "did not select", "Write a card.")
    assert "2026-01-03 00:00" in show("--result", project.root / "evals/results")


def test_the_manifest_may_move_the_results(project, show):
    project.write(".claude-plugin/plugin.json", {"name": "demo", "experimental": {"evals": "qa/cases"}})
    stored(project, 1, "moved", under="qa/cases")
    assert "moved: passed" in show("moved")


def test_a_mistake_names_the_way_out(project, show):
    assert "run `pytest evals` first" in show(code=4)
    latest = stored(project, 1, "changelog", "twice", "twice", "tone[haiku]", "tone[opus]")
    assert "did you mean 'changelog'?" in show("chagnelog", code=4)
    assert "are tone[haiku], tone[opus]" in show("tone", code=4)
    assert "the cases are changelog, twice" in show("zzz", code=4)
    assert "has no run 'with-2'; its runs are with-1" in show("changelog", "with-2", code=4)
    assert "give one of these:\n  id1\n  id2" in show("twice", code=4)
    assert "plugin-eval show id2 with-1" in show("id2")
    assert "cannot read nowhere" in show("--result", "nowhere", code=4)
    (latest / "aggregate-result.json").write_text("{")
    assert "is not JSON" in show(code=4)


def test_runs_that_are_missing_reused_or_deleted_say_so(project, show):
    def change(document):
        [run] = document["cases"][0]["arms"]["with"]
        document["partial"] = True
        document["cases"][0]["arms"]["with"] += [
            {"number": 2, "score": None, "ending": "api_error", "error": "not started: 529 overloaded"},
            {**run, "number": 3, "reusedFrom": "2025-12-30T08:00:00.000Z", "originalCostUsd": 0.25},
            {**run, "number": 4, "evidenceDir": "runs/gone/with-4", "tracePath": "/gone/trace.jsonl"},
        ]

    stored(project, 1, "card", change=change)
    in_order(show("card", "with-2"), "not measured", "API error: not started: 529", "Nothing was stored")
    in_order(show("card", "with-3"), "reused from 2025-12-30, when it cost $0.25", "Done.")
    in_order(show("card", "with-4"), "Write a card.", "The conversation is gone", "✓ written")


def test_a_result_of_the_reference_shows_its_scores_and_no_verdict(project, show):
    def as_the_reference_writes(document):
        [case] = document["cases"]
        del document["status"], case["status"], case["id"], case["arms"]["with"][0]["number"]

    stored(project, 1, "card", change=as_the_reference_writes)
    in_order(show(), "`claude plugin eval` wrote", "card: score 1.00")
    assert "not run" not in show() + show("card")
    assert "✓ written" in show("card", "with-1")


def test_a_closed_pipe_is_no_error(project):
    stored(
        project, 1, "card", change=lambda document: document["cases"][0].update(promptMarkdown="x\n" * 10**5)
    )
    command = [Path(sys.executable).with_name("plugin-eval"), "show", "card"]
    with subprocess.Popen(
        command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"card: passed\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_gets_wrapped_lines_that_keep_their_indent():
    passage = Passage("first\n\t" + "word " * 9 + "end\x1b[31m", "bold", margin="│ ")
    assert list(printed_lines([passage], 32, colour=False)) == [
        "│ first",
        "│     word word word word word",
        "│     word word word word end",
    ]
    assert next(printed_lines([passage], 32, colour=True)) == "│ \x1b[1mfirst\x1b[0m"


def test_help_points_to_the_options_of_a_run(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    in_order(capsys.readouterr().out, "show", "pytest --help", "--eval-")
