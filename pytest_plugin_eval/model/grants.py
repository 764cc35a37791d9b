"""Which tools a run gets: what its case lists, as far as it is read-only or the user granted it."""

from __future__ import annotations

import fnmatch
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_plugin_eval.errors import UserError, did_you_mean
from pytest_plugin_eval.model import tools

DECLARED = "declared"  # in `--eval-allow-tools`: whatever each case lists, as far as that is confined

# No parentheses in a scope: Claude Code would end the rule there, and read the rest as more rules.
_RULE = re.compile(r"([A-Za-z][\w-]*\*?)(?:\(([^()]+)\))?")


class Rule(NamedTuple):
    """`Bash`, or `Bash(npm test *)`."""

    tool: str
    scope: str | None = None

    def __str__(self) -> str:
        if self.scope is None:
            return self.tool
        return f"{self.tool}({self.scope})"

    def covers_mcp_tool(self, name: str) -> bool:
        return fnmatch.fnmatchcase(name, self.tool) or name.startswith(f"{self.tool}__")


def split_rules(text: str) -> list[str]:
    """Split on commas and spaces that are outside parentheses."""
    entries = [""]
    depth = 0
    for character in text:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if depth == 0 and (character == "," or character.isspace()):
            entries.append("")
        else:
            entries[-1] += character
    return [entry for entry in entries if entry]


def parse_rule(entry: str) -> Rule | None:
    """The rule that this text is, or None."""
    match = _RULE.fullmatch(entry.strip())
    if match is None:
        return None
    return Rule(match[1], match[2])


def _entries(values: Iterable[str]) -> Iterator[str]:
    for value in values:
        yield from split_rules(value)


def parse_rules(values: Iterable[str], option: str, *, bare: bool = False) -> tuple[Rule, ...]:
    """Parse the values of a command-line option. With `bare`, it takes only names of built-in tools.

    Raises `UserError` for a rule that would grant or deny nothing.
    """
    rules = []
    for entry in _entries(values):
        if entry == DECLARED and not bare:
            continue
        rule = parse_rule(entry)
        if rule is None and entry.count("(") > 1 and not bare:
            raise UserError(f"{option}: {entry!r} has parentheses inside its own; write * in their place")
        if rule is None or (bare and rule.scope):
            example = "WebSearch" if bare else 'Write, "Bash(npm test *)" or "mcp__plugin_jira_tracker__*"'
            raise UserError(f"{option}: cannot read {entry!r}; name a tool, such as {example}")
        if rule.tool not in tools.BUILT_IN_TOOLS and (bare or not rule.tool.startswith("mcp__")):
            advice = did_you_mean(rule.tool, [*tools.BUILT_IN_TOOLS, DECLARED])
            raise UserError(f"{option}: unknown tool {rule.tool!r}{advice}")
        if rule.tool in tools.NEVER_GRANTED and not bare:
            raise UserError(f"{option}: {rule.tool} is never available in a run; leave it out")
        rules.append(rule)
    return tuple(rules)


def declared_rules(values: Iterable[str], listed: Iterable[str]) -> list[Rule]:
    """What `declared`, if it is among the option's values, grants a case that lists these tools."""
    if DECLARED not in _entries(values):
        return []
    rules = []
    for entry in _entries(listed):
        rule = parse_rule(entry)
        if rule and rule.tool in ("Bash", *tools.WRITE_TOOLS) and _stays_in_workspace(rule):
            rules.append(rule)
    return rules


@dataclass(frozen=True, kw_only=True)
class Grants:
    """The tools that one run may use."""

    allowed: tuple[Rule, ...] = ()
    disallowed: frozenset[str] = frozenset()
    not_granted: tuple[str, ...] = ()  # what the case asked for in vain

    @property
    def withheld(self) -> tuple[str, ...]:
        """Those of `not_granted` that the user could grant."""
        found = []
        for entry in dict.fromkeys(self.not_granted):
            rule = parse_rule(entry)
            if rule is None or rule.tool in (*self.disallowed, *tools.NEVER_GRANTED, *tools.NEED_A_USER):
                continue
            if rule.tool in tools.BUILT_IN_TOOLS or rule.tool.startswith("mcp__"):
                found.append(entry)
        return tuple(found)

    def has(self, *names: str) -> bool:
        """Whether any of these tools is granted, in any scope."""
        return any(rule.tool in names for rule in self.allowed)

    def covers_mcp_tool(self, name: str) -> bool:
        """Whether a rule names this MCP tool: in full, by a pattern, or by its server."""
        return any(rule.covers_mcp_tool(name) for rule in self.allowed)

    @property
    def available(self) -> frozenset[str]:
        """The built-in tools that the model may be offered."""
        granted = {rule.tool for rule in self.allowed}
        if self.has(*tools.WRITE_TOOLS):
            granted.update(tools.WRITE_TOOLS)
        return frozenset((tools.HARMLESS_TOOLS | granted) & tools.BUILT_IN_TOOLS) - self.disallowed

    @property
    def taken_away(self) -> frozenset[str]:
        """The disallowed tools that the run would otherwise have. Disallowing any other changes nothing."""
        lacking_anyway = tools.GUARDED_TOOLS - Grants(allowed=self.allowed).available
        return self.disallowed - lacking_anyway

    @property
    def needs_sandbox(self) -> bool:
        return self.has(*tools.SHELL_TOOLS)

    @property
    def reaches_network(self) -> bool:
        return self.has("WebFetch", "WebSearch")


def grant_advice(withheld: Sequence[str]) -> str:
    """Name the rules that a case lists in vain, and the option that grants them."""
    verb = "is" if len(withheld) == 1 else "are"
    option = f"--eval-allow-tools {shlex.quote(','.join(withheld))}"
    if any(entry.startswith("mcp__") for entry in withheld):
        option += " with --eval-allow-real-servers, or add a mock"
    return f"{', '.join(withheld)} {verb} not granted; pass {option}"


def resolve_grants(
    wanted: Iterable[str], granted: Iterable[Rule], disallowed: Iterable[str], mocked: Iterable[str] = ()
) -> Grants:
    """Work out a run's tools.

    The case lists `wanted`, the user gave `granted`, and `mocked` are the MCP tools that mocks answer.
    """
    denied = frozenset(disallowed)
    given = Grants(allowed=tuple(rule for rule in granted if rule.tool not in denied), disallowed=denied)
    mocked = list(mocked)
    allowed = []
    not_granted = []
    for entry in _entries(wanted):
        rule = parse_rule(entry)
        if rule and rule.tool in tools.READ_ONLY_TOOLS and _stays_in_workspace(rule):
            if rule.tool not in denied:
                allowed.append(rule)
        elif rule is None or not _is_covered(rule, given, mocked):
            not_granted.append(entry)
    allowed += given.allowed
    return Grants(allowed=tuple(dict.fromkeys(allowed)), disallowed=denied, not_granted=tuple(not_granted))


def _stays_in_workspace(rule: Rule) -> bool:
    """Whether the rule opens only the workspace. Only the user may open a path outside it."""
    if rule.tool not in (*tools.READ_TOOLS, *tools.WRITE_TOOLS, "NotebookRead") or rule.scope is None:
        return True
    return not re.search(r"^\s*[/~]|\.\.", rule.scope)


def _is_covered(rule: Rule, given: Grants, mocked: list[str]) -> bool:
    """Whether a rule that the case lists is met by what the user gave, or by a mock."""
    if rule.tool.startswith("mcp__"):
        return given.covers_mcp_tool(rule.tool) or any(map(rule.covers_mcp_tool, mocked))
    if rule.tool in tools.READ_TOOLS:
        return rule in given.allowed
    if not _stays_in_workspace(rule):
        return any(each.tool in tools.WRITE_TOOLS and not _stays_in_workspace(each) for each in given.allowed)
    return rule.tool in given.available
