"""Shell text is split into the commands that a shell would run."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.agent.scripts.shell_syntax import commands_in


@pytest.mark.parametrize(
    ("text", "programs"),
    [
        ('x="$(jq -r ".a" | tr a b)" # gh pr', "jq tr"),
        ("if ! A=1 timeout 5 gh pr; then\n  echo 'rm; ls'\nfi", "gh echo fi"),
        ("case $x in\n a|b) one ;;\n (c) two ;;\nesac; three", "one two esac three"),
        ("cat <<-'END' | wc\n\tgh $(\n\tEND\nls", "cat wc ls"),
        ("list=(jq git); f() { `one`; }; (( n > 1 )); [[ a && b ]]", "one $() } [["),
        ("echo $(( (now - then) / 60 )); two", "echo two"),
        ("one 2>&1 \\\n  two; command -v gh; diff <(three) b", "one command three diff"),
    ],
)
def test_only_words_in_a_commands_place_are_programs(text, programs):
    assert [each.program for each in commands_in(text) if each.program] == programs.split()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(), max_size=5))
def test_quoted_words_come_back_as_they_were(words):
    [command] = commands_in(shlex.join(["run", *words]))
    assert command.words == ["run", *words]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"$(){}`\"'\\<>|&;#\n a", "case ", " in ", "esac", "<<"])).map("".join))
def test_broken_text_gives_commands_on_its_own_lines(text):
    assert all(1 <= each.line <= text.count("\n") + 1 for each in commands_in(text))
