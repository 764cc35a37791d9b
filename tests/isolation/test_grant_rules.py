"""Properties of reading and resolving grants, on seeded inputs."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.errors import UserError
from pytest_plugin_eval.model import tools
from pytest_plugin_eval.model.grants import Rule, parse_rules, resolve_grants

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
names = st.sampled_from(["Read", "Grep", "Skill", "Agent", "Bash", "Write", "Edit", "WebFetch"])
pieces = names | st.sampled_from([*"() ,\n*/~\\", "..", "//etc/**", "mcp__a__*", "é"])
noise = st.lists(pieces, max_size=8).map("".join)
entries = (
    noise | st.builds("{}({})".format, names, noise) | st.builds("{}(({}) {})".format, names, noise, noise)
)
rules = st.builds(Rule, names, st.none() | st.sampled_from(["npm test *", "a,b", "out/**", "domain:a.test"]))


@seeded
@given(st.lists(rules), st.sampled_from([",", " ", ", ", "\n"]))
def test_rules_survive_any_way_of_listing_them(listed, separator):
    written = list(map(str, listed))
    assert parse_rules([separator.join(written)], "-") == parse_rules(written, "-") == tuple(listed)


@seeded
@given(entries)
def test_what_the_user_writes_is_refused_or_kept_whole(entry):
    with contextlib.suppress(UserError):
        kept = "".join(map(str, parse_rules([entry], "-")))
        assert re.sub(r"[\s,]", "", kept) == re.sub(r"[\s,]", "", entry)


@seeded
@given(st.lists(entries))
def test_a_case_cannot_grant_itself_anything(wanted):
    grants = resolve_grants(wanted, (), ())
    assert grants.available <= tools.HARMLESS_TOOLS
    for rule in grants.allowed:
        assert rule.tool in tools.READ_ONLY_TOOLS
        # Claude Code ends a rule at the first `)`, and reads what follows as another.
        assert ")" not in (rule.scope or "")
        if rule.tool in tools.READ_TOOLS and rule.scope:
            assert not rule.scope.strip().startswith(("/", "~"))
            assert ".." not in rule.scope


@seeded
@given(st.lists(entries), st.lists(rules), st.sets(names))
def test_disallowing_beats_every_grant(wanted, granted, denied):
    grants = resolve_grants(wanted, granted, denied)
    assert not grants.has(*denied)
    assert not grants.available & denied
    assert {rule for rule in granted if rule.tool not in denied} <= set(grants.allowed)


@pytest.mark.parametrize(
    ("entry", "bare", "message"),
    [
        ("*", False, "cannot read"),
        ("Bash(", False, "cannot read"),
        ("Bash()", False, "cannot read"),
        ("Bash(python -c print(1) *)", False, "parentheses inside"),
        ("Monitor", False, "never available"),
        ("bash", False, "did you mean 'Bash'"),
        ("Bash(rm *)", True, "cannot read"),
        ("mcp__a__b", True, "unknown tool"),
    ],
)
def test_a_rule_that_would_do_nothing_is_refused(entry, bare, message):
    with pytest.raises(UserError, match=message):
        parse_rules([entry], "-", bare=bare)
