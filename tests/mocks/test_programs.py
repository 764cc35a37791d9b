"""`mocks/_bin/` without Claude Code: its files, its matching, and its stand-ins called directly."""

import contextlib
import fnmatch
import os
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_suites import TRACKER, brief, load, make_case

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.mocks.programs import session as program_session
from pytest_plugin_eval.mocks.programs.answers import first_match, matches
from pytest_plugin_eval.mocks.programs.places import Places
from pytest_plugin_eval.mocks.session import MockSession
from pytest_plugin_eval.suite.lint.plugin_only import PluginOnly

SCRIPT = "#!/bin/sh\necho hi\n"


def in_bin(files):
    return {f"mocks/_bin/{name}": content for name, content in files.items()}


def programs(root, files, **options):
    return load(root, in_bin(files), servers=(), **options)


@contextlib.contextmanager
def serving(root, files, *, for_hooks=False, stop=lambda: None):
    """The session, and a function that runs a shell command with the stand-ins on PATH."""
    folder = RunFolder(root / "run")
    path = f"{Places.of(folder, for_hooks=for_hooks).bin}:{os.environ['PATH']}"

    def shell(command, **env):
        return subprocess.run(
            command,
            shell=True,
            cwd=root,
            env={"PATH": path, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )

    with MockSession(
        programs(root, files), max_turns=1, ask=None, model=None, stop=stop, folder=folder
    ) as session:
        yield session, shell


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab *", max_size=7), st.text("ab *", max_size=7))
def test_a_pattern_matches_as_a_glob_does_and_its_last_words_are_optional(pattern, text):
    expected = fnmatch.fnmatchcase(text, pattern)
    if pattern.endswith(" *"):
        expected = expected or fnmatch.fnmatchcase(text, pattern[:-2])
    assert matches(pattern, text) == expected


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["pr", "create", "--title", "Fix it"], "titled\n"),
        (["pr", "create"], "any\n"),
        (["pr", "create", "--body", "two\nlines"], "any\n"),
        (["pr", "created"], "rest\n"),
        (["api", "x?a[]=1"], '{"id": 7}\n'),
        (["api", "xya[]=1"], "rest\n"),
        ([], "bare\n"),
    ],
)
def test_the_first_match_answers(tmp_path, arguments, printed):
    listed = """
    - {args: 'pr create  --title "Fix it"', stdout: titled}
    - {args: "pr create *", stdout: any}
    - {args: "api x?a[]=1", stdout: {id: 7}}
    - {args: "", stdout: bare}
    - stdout: rest
    """
    [gh] = programs(tmp_path, {"gh.yaml": listed}).programs
    assert first_match(gh.answers, arguments).stdout == printed


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"gh.yaml": "args: x"}, "gh.yaml:1: write a list of answers"),
        ({"gh.yaml": "- {}\n- {stdot: x}"}, "gh.yaml:2: unknown key 'stdot'; did you mean 'stdout'?"),
        ({"gh.yaml": "- args: x\n  exit: 256"}, "gh.yaml:2: '[0].exit' must be at most 255"),
        ({"gh.yaml": "- stdout: 1.10"}, "put it in quotes"),
        ({"gh.yaml": "- args: gh pr list"}, "gh.yaml:1: `args` is what follows the program's name"),
        ({"gh.yaml": "- args: say don't"}, "gh.yaml:1: `args` is read as a shell reads it"),
        ({"gh.yaml": "- args: x\n  stdout: Opened #7"}, "gh.yaml:2: YAML takes '#7' for a comment"),
        ({"gh.yaml": "- args: x\n  args: y"}, "gh.yaml:2: 'args' is here twice"),
        ({"gh.yaml": "- {}\n" * 1001}, "gh.yaml:1001: has more than 1,000 answers"),
        ({"gh": SCRIPT, "gh.yml": "[]"}, "gh stands in for the same program"),
        ({"gh": "- {args: x}"}, "gh:1: is no stand-in"),
        ({"gh": Path("gone")}, "is a broken link"),
        ({"g h.yaml": "[]"}, "name the file after its command"),
        ({"cd.yaml": "[]"}, "built into the shell"),
        ({"bash": SCRIPT}, "starts other commands"),
    ],
)
def test_a_mistake_is_a_located_error(tmp_path, files, problem):
    with pytest.raises(LoadError) as raised:
        programs(tmp_path, files)
    [found] = brief(raised.value.problems)
    assert problem in found


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        (in_bin({"gh.yaml": "- args: pr *\n- args: pr list"}), "gh.yaml:2: this is never used, since line 1"),
        (in_bin({"gh.sh": SCRIPT}), "for `gh`, take .sh off its name"),
        (in_bin({"README.md": "About"}), "stands in for no program"),
        ({"mocks/bin/gh.yaml": "[]"}, "go in mocks/_bin/"),
        ({"mocks/gh.yaml": "[]"}, "move it to mocks/_bin/"),
    ],
)
def test_a_likely_slip_is_a_warning(tmp_path, files, warning):
    [found] = brief(load(tmp_path, files, servers=()).warnings)
    assert warning in found


def test_a_cases_stand_in_replaces_the_suites_of_either_kind(tmp_path):
    files = {**in_bin({"gh.yaml": "[]", "aws.yaml": "[]", "aws.yaml~": ""}), "c/mocks/_bin/gh": SCRIPT}
    mocks = load(tmp_path, files, servers=())
    assert [(each.name, each.is_executable) for each in mocks.programs] == [("aws", False), ("gh", True)]
    assert mocks.for_arm(with_plugin=False).programs == mocks.programs
    assert not mocks.plugin_only
    assert not load(tmp_path, files, servers=(), mocks="off").programs


def test_without_a_shell_only_the_plugins_hooks_have_the_programs(tmp_path):
    mocks = replace(programs(tmp_path, {"gh.yaml": "[]"}), baseline_calls_programs=False)
    assert mocks.plugin_only
    assert not mocks.for_arm(with_plugin=False).programs


@pytest.mark.parametrize(("pattern", "is_own"), [("gh search", False), ("search", True)])
def test_a_programs_argument_is_not_taken_for_a_tool_of_the_plugin(tmp_path, pattern, is_own):
    parts = PluginOnly(case=make_case(tmp_path, {}), plugin_mocks=[TRACKER + "search"], shared_mocks=["gh"])
    assert parts.is_own_text(pattern, "mock_calls") == is_own


def test_the_digest_follows_every_file_but_not_the_suites_place(tmp_path):
    files = {"gh.yaml": "[]", "aws": SCRIPT, "data/a": "1"}
    edits = [{}, {"gh.yaml": "- {}"}, {"aws": SCRIPT + "true"}, {"data/a": "2"}, {"az.yaml": "[]"}]
    digests = [programs(tmp_path / str(number), files | edit).digest for number, edit in enumerate(edits)]
    assert len(set(digests)) == len(edits)
    assert programs(tmp_path / "elsewhere", files).digest == digests[0]


def test_an_input_that_is_too_long_to_record_leaves_no_score(tmp_path):
    stopped = threading.Event()
    with serving(tmp_path, {"gh.yaml": "- {reads_stdin: true}"}, stop=stopped.set) as (session, _):
        stand_in = Places.of(RunFolder(tmp_path / "run"), for_hooks=False).bin / "gh"
        with subprocess.Popen([stand_in], stdin=subprocess.PIPE) as caller:
            caller.stdin.write(b"x" * (2 << 20))
            caller.stdin.close()
            stopped.wait(60)
            caller.kill()
    assert "more than 1 MiB" in str(session.failure)


def test_calls_are_on_record_in_order_while_the_run_goes_on(tmp_path):
    listed = "- {args: 'ok *', stdout: out, stderr: err}\n- {args: copy, reads_stdin: true}"
    with serving(tmp_path, {"gh.yaml": listed}) as (session, shell):
        done = shell("""gh ok '' 'a b' '$(x) é\n'""")
        assert (done.returncode, done.stdout, done.stderr) == (0, "out\n", "err\n")
        assert session.calls[0].input["args"] == ["ok", "", "a b", "$(x) é\n"]
        shell("echo body | gh ok --body-file=-; echo text | gh copy")
        assert shell("echo left | { gh ok >/dev/null; cat; }").stdout == "left\n"
        assert shell("gh other").returncode == 1
    assert [each.input.get("stdin") for each in session.calls] == [None, "body\n", "text\n", None, None]
    assert [each.is_error for each in session.calls] == [False] * 4 + [True]
    assert session.summary()["calls"]["unmocked"] == [{"tool": "_bin/gh", "count": 1}]


def test_calls_at_the_same_time_each_get_their_own_answer(tmp_path):
    listed = "".join(f"- {{args: '{number}', stdout: 'n{number}'}}\n" for number in range(20))
    with serving(tmp_path, {"gh.yaml": listed}) as (session, shell):
        printed = shell('for n in $(seq 0 19); do echo "$n $(gh $n)" & done; wait').stdout
    assert set(printed.splitlines()) == {f"{number} n{number}" for number in range(20)}
    assert len(session.calls) == 20


def test_an_executable_saved_on_windows_runs_and_reaches_the_real_program(tmp_path):
    script = '\ufeff#!/bin/sh\r\necho "$status" >&2\r\ncat "$@"\r\nexit 3\r\n'
    with serving(tmp_path, {"cat": script}) as (session, shell):
        done = shell("echo in | cat", status="mine")
    assert (done.returncode, done.stdout, done.stderr) == (3, "in\n", "mine\n")
    [recorded] = session.calls
    assert (recorded.output, recorded.is_error) == ("in\nmine\n", True)


def test_on_claude_codes_own_path_only_a_hook_gets_the_stand_in(tmp_path):
    with serving(tmp_path, {"basename.yaml": "- stdout: fake"}, for_hooks=True) as (session, shell):
        assert shell("basename a/real", CLAUDE_CONFIG_DIR="/c").stdout == "real\n"
        assert shell("basename a/real", CLAUDE_PROJECT_DIR="x").stdout == "fake\n"
    assert [each.input["caller"] for each in session.calls] == ["hook"]


def test_a_link_among_the_calls_is_neither_read_nor_written(tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("gh\0private\0")
    places = Places.of(RunFolder(tmp_path / "run"), for_hooks=False)
    with serving(tmp_path, {"gh.yaml": "- {}"}) as (session, shell):
        (places.calls / "x").symlink_to(outside)
        (places.calls / "x.reply").symlink_to(outside)
        shell(f"printf 'junk\\nstart x\\nend x\\nstart ../../outside\\n' >{places.requests}; gh after")
    assert [each.input["command"] for each in session.calls] == ["gh after"]
    assert outside.read_text() == "gh\0private\0"


def test_a_run_that_calls_without_end_is_aborted(tmp_path, monkeypatch):
    monkeypatch.setattr(program_session, "MAX_CALLS", 2)
    stopped = tmp_path / "stopped"
    with serving(tmp_path, {"gh.yaml": "- stdout: ok"}, stop=stopped.touch) as (session, shell):
        printed = shell("gh; gh; gh & until [ -e stopped ]; do sleep 0.05; done; kill $!").stdout
    assert printed == "ok\nok\n"
    assert "limit of 2 calls" in session.aborted["reason"]
