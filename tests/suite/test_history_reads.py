"""A history may hold an earlier text of a skill's file, as the result of a Read."""

import json

import pytest
from suite_files import HEADER, PLUGIN, brief, one_entry, write

from pytest_plugin_eval.plugin.finding import read_plugin
from pytest_plugin_eval.suite.lint.history import outdated_skills, with_todays_skills

STYLE = "skills/changelog/style.md"
TODAY = "Be brief.\r\nQuote $HOME.\r\n"


def read(result, path=f"/elsewhere/{STYLE}", **arguments):
    return called("Read", result, file_path=path, **arguments)


def bash(command, result):
    return called("Bash", result, command=command)


def called(tool, result, **arguments):
    call = {"type": "tool_use", "id": "1", "name": tool, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": "1", "content": result}
    return [
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "user", "message": {"content": [answer]}},
    ]


@pytest.fixture
def plugins(tmp_path):
    write(tmp_path, PLUGIN | {STYLE: TODAY, "docs/rules.md": "Be kind."})
    return [read_plugin(tmp_path)]


@pytest.mark.parametrize(
    ("turns", "is_outdated"),
    [
        (read("1\tBe brief.\n2\tQuote $HOME.\n3\t"), False),
        (read("     1→Be brief.\n     2→Quote $HOME.\n\n<system-reminder>"), False),
        (read("2\tQuote $HOME.", offset=2), False),
        (read("1\tBe brief.", limit=1), False),
        (read("File does not exist."), False),
        (read("1\tOld.", "/workspace/changelog/style.md"), False),
        (read("1\tOld.") + read("1\tBe brief.\n2\tQuote $HOME."), False),
        (read("1\tBe kind.", "/me/.claude/plugins/notes/docs/rules.md"), False),
        (read("1\tOld.", "/workspace/plugins/notes/docs/rules.md"), False),
        (bash(f"cat /x/{STYLE}", "Be brief.\nQuote $HOME."), False),
        (bash(f"grep -n brief /x/{STYLE}", "1:Be brief."), False),
        (bash(f"grep zzz /x/{STYLE}", "No matches found"), False),
        (bash(f"sed -n 's/Be //p' /x/{STYLE}", "brief."), False),
        (bash(f"grep -c brief /x/{STYLE}", "1"), False),
        (bash(f"cat /x/{STYLE} | wc -l", "2"), False),
        (bash(f"cat /x/{STYLE} notes.md", "Be brief.\nQuote $HOME.\nMine."), False),
        (read("1\tOld.", "/me/.claude/plugins/notes/docs/rules.md"), True),
        (read("1\tOld.", "/me/.claude/plugins/cache/shop/notes/1.2.0/docs/rules.md"), True),
        (bash(f'cat "/x/{STYLE}"', "Be brief."), True),
        (bash(f"head -n 1 /x/{STYLE}", "Old."), True),
        (read("1\tBe brief."), True),
        (read("1\tBe brief.\n2\t  Quote $HOME."), True),
        (read("2\tOld.", offset=2, limit=1), True),
        (read([{"type": "text", "text": "1\tOld."}]), True),
    ],
)
def test_a_read_is_outdated_if_it_would_give_other_lines_today(plugins, turns, is_outdated):
    assert bool(outdated_skills(turns, plugins)) == is_outdated


def test_runs_get_todays_lines(plugins):
    history = "\n".join(map(json.dumps, read("2\tOld.", offset=2, limit=1))).encode()

    turns = list(map(json.loads, with_todays_skills(history, plugins).split(b"\n")))

    assert turns == read("2\tQuote $HOME.", offset=2, limit=1)


def test_runs_get_todays_output_of_cat_but_a_part_cannot_be_replaced(plugins):
    history = "\n".join(map(json.dumps, bash(f"cat /x/{STYLE}", "Old."))).encode()

    turns = list(map(json.loads, with_todays_skills(history, plugins).split(b"\n")))

    assert turns == bash(f"cat /x/{STYLE}", "Be brief.\nQuote $HOME.")
    [outdated] = outdated_skills(bash(f"sed -n 1p /x/{STYLE}", "Old."), plugins).values()
    assert not outdated.can_be_replaced


def test_the_warning_names_the_file(tmp_path):
    turns = [{"type": "user", "message": {"content": "Help me."}}, *read("1\tOld.")]
    for number, turn in enumerate(turns):
        turn |= {"uuid": str(number + 1), "parentUuid": str(number) if number else None}
    files = {"case.yaml": HEADER + "context: {history_file: h}", "h": "\n".join(map(json.dumps, turns))}
    [warning] = brief(one_entry(tmp_path, files | {f"../../{STYLE}": TODAY}).load().warnings)
    assert "holds an earlier text of notes:changelog's style.md, so runs get today's" in warning
