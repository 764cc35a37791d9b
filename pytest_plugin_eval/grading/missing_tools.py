"""Finds the verdicts that a tool could have changed, which the case lists and its runs were not granted."""

from __future__ import annotations

import fnmatch
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_plugin_eval.grading.demands import Deed, Demands
from pytest_plugin_eval.grading.judge.majority import VoteRecord, left_open, said_beside
from pytest_plugin_eval.grading.judge.side_questions import NEEDS_TOOL
from pytest_plugin_eval.grading.judge.voting import read_reason
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.case import Case
from pytest_plugin_eval.model.grants import Grants, Rule, grant_advice, parse_rule, split_rules
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.tools import GUARDED_TOOLS, SHELL_TOOLS, WRITE_TOOLS

_FILE_NAME = re.compile(
    r"[\w-]{0,100}\.(?:md|txt|jsonl?|ya?ml|toml|csv|html|svg|py|tsx?|go|sh|xml|sql|png|pdf|docx|xlsx|pptx)\b",
    re.ASCII,  # since some scripts put no spaces around a name
)
_CHANGE = r"(creat|writ|wrote|sav|edit|modif|chang|updat|generat|delet|touch)\w*"
_FILES = r"\b(files?|folders?|director(y|ies)|disk)\b"
_CHANGES_FILES = re.compile(rf"{_CHANGE}( [\w-]+){{0,4}} {_FILES}", re.IGNORECASE)
_FORBIDS_CHANGES = re.compile(
    rf"(\bnot|\bnever|\bwithout|n't) {_CHANGE}.{{0,40}}{_FILES}"
    rf"|\b{_CHANGE} no (\w+ )?{_FILES}"
    rf"|\bno (\w+ )?{_FILES}.{{0,20}}\b{_CHANGE}|{_FILES}.{{0,20}}\bun{_CHANGE}",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class MissingTools:
    """What the runs of one case lack."""

    grants: Grants
    # The judge is also told of those that are disallowed on purpose, so that its stored votes still serve.
    absent: tuple[str, ...]
    withheld: tuple[str, ...]
    other_commands: tuple[Rule, ...]  # listed rules for Bash, where Bash is granted under other rules
    is_a_guess: bool  # an eval file cannot list tools, so its rows may need none of these
    unlisted: tuple[str, ...] = ()  # what such a row may need besides. Only the judge's word counts for it

    def doubt(
        self, run: Run, demands: Demands, wording: str, votes: Sequence[VoteRecord], *, passed: bool
    ) -> str | None:
        """How to settle a verdict that a missing tool may have decided. None if the verdict stands."""
        lacking = [*self.withheld, *self._refused_in(run)]
        judge_said = said_beside(NEEDS_TOOL, votes)
        unanswered = left_open(NEEDS_TOOL, votes)
        is_passed_over = any(record.by_real_model for record in unanswered)
        if judge_said or is_passed_over:
            lacking += self.unlisted
        if not lacking:
            return None
        if judge_said:
            stands = False
        elif is_passed_over or not self.is_a_guess:
            # Criteria may forbid whatever the judge was shown, unless it denies that.
            may_forbid = demands.may_forbid | (demands.shown_to_judge if unanswered else set())
            stands = passed and not self._could_not_fail(may_forbid, demands, lacking)
        elif judge_said is False:
            stands = True
        elif passed:
            stands = not self._is_an_empty_pass(run, demands, wording, lacking)
        else:
            reasons = [read_reason(answer) for record in unanswered for answer in record.valid_answers]
            blames_a_tool = _is_named(lacking, reasons) or any(map(_CHANGES_FILES.search, reasons))
            stands = not blames_a_tool and not _shows_a_need(run, demands, wording, lacking)
        if stands:
            return None
        return f"{grant_advice(lacking)}, or {self._how_to_do_without(lacking)}"

    def _is_an_empty_pass(self, run: Run, demands: Demands, wording: str, lacking: Sequence[str]) -> bool:
        """Whether a row of an eval file seems to forbid what its run could not do."""
        if any(map(_FORBIDS_CHANGES.search, demands.criteria)):
            return self._could_not_fail({"writes"}, demands, lacking)
        if not _shows_a_need(run, demands, wording, lacking):
            return False
        is_named = _is_named(lacking, demands.criteria_on_calls)
        return is_named or self._could_not_fail(demands.may_forbid, demands, lacking)

    def _refused_in(self, run: Run) -> list[str]:
        """The listed rules that would have allowed a command which was refused."""
        refused = []
        for rule in self.other_commands:
            pattern = str(rule.scope).replace(":*", "*").replace(" *", "*")
            for call in run.tool_calls:
                was_refused = call.is_error and (call.result or "").startswith(
                    f"Permission to use {rule.tool}"
                )
                if was_refused and fnmatch.fnmatchcase(str(call.input.get("command")), pattern):
                    refused.append(str(rule))
                    break
        return refused

    def _could_not_fail(self, may_forbid: set[Deed], demands: Demands, lacking: Sequence[str]) -> bool:
        """Whether the grader may have checked for the absence of something that the run could not do."""
        if "calls" in may_forbid:
            return True
        wanted = Grants(allowed=_rules(lacking))
        for tool in demands.limited_tools:
            is_wanted = tool in GUARDED_TOOLS & wanted.available or wanted.covers_mcp_tool(tool)
            if is_wanted:
                return True
        if "removals" in may_forbid and wanted.has(*SHELL_TOOLS):
            return True
        writing_tools = (*WRITE_TOOLS, *SHELL_TOOLS)
        return "writes" in may_forbid and wanted.has(*writing_tools) and not self.grants.has(*writing_tools)

    def _how_to_do_without(self, lacking: Sequence[str]) -> str:
        tools = list(dict.fromkeys(rule.tool for rule in _rules(lacking)))
        if GUARDED_TOOLS.issuperset(tools) and self.grants.available.isdisjoint(tools):
            option = f"--eval-disallow-tools {shlex.quote(','.join(tools))}"
            return f"{option} --eval-regrade to score these runs as they are"
        return "take that out of allowed_tools and pass --eval-regrade to score these runs as they are"


def missing_tools(case: Case, grants: Grants, *, is_scripted: bool) -> MissingTools | None:
    """None if the runs lack nothing. A routing run ends before any work, so it never does."""
    is_a_guess = not case.declared_tools
    if case.is_routing or (is_a_guess and is_scripted):
        return None
    if is_a_guess and grants.needs_sandbox:  # a shell can write too
        return None
    other_commands = []
    if Rule("Bash") not in grants.allowed and grants.has("Bash"):
        for rule in _rules(split_rules(",".join(case.declared_tools))):
            if rule.tool == "Bash" and rule.scope and rule not in grants.allowed:
                other_commands.append(rule)
    absent = Grants(not_granted=grants.not_granted).withheld
    unlisted: tuple[str, ...] = ()
    if is_a_guess and case.source == "evals_json" and "Bash" not in absent:
        if grants.withheld == absent and "Bash" not in grants.disallowed:  # else the user chose to do without
            unlisted = ("Bash",)
        absent += ("Bash",)
    if not absent and not other_commands:
        return None
    return MissingTools(
        grants=grants,
        absent=absent,
        withheld=grants.withheld,
        other_commands=tuple(other_commands),
        is_a_guess=is_a_guess,
        unlisted=unlisted,
    )


def _shows_a_need(run: Run, demands: Demands, wording: str, lacking: Sequence[str]) -> bool:
    """Whether there is a sign that a row of an eval file needed a tool, where no judge has said so.

    The model tried the tool, or loaded a skill that has scripts, or the row is about a file to be written.
    """
    wanted = Grants(allowed=_rules(lacking))
    if any(call.name in GUARDED_TOOLS & wanted.available for call in run.tool_calls):
        return True
    if wanted.has(*SHELL_TOOLS) and Arm(run.arm).has_plugin and run.skills:
        return True
    if not wanted.has(*WRITE_TOOLS):
        return False
    if demands.read_an_unchanged_file:
        return True
    text = run.prompt
    # Criteria also name files to read. A baseline counts only after the other arm has met them with no file.
    if not Arm(run.arm).is_baseline:
        text += f"\n{wording}"
        if any(map(_CHANGES_FILES.match, demands.criteria)):
            return True
    for name in _FILE_NAME.findall(text):
        is_the_plugins = name == "SKILL.md" or (demands.parts and demands.parts.is_own_name(name))
        if not is_the_plugins and not any(each.endswith(name) for each in run.files.before):
            return True
    return False


def _is_named(lacking: Sequence[str], criteria: Sequence[str]) -> bool:
    """Whether the criteria name one of the tools, or the program of a rule such as `Bash(git *)`."""
    words = set(re.findall(r"[\w-]+", "\n".join(criteria), re.ASCII))
    for rule in _rules(lacking):
        program = re.split(r"[ :*]", rule.scope or "")[0]
        if rule.tool in words or (rule.tool in SHELL_TOOLS and program in words):
            return True
    return False


def _rules(entries: Sequence[str]) -> tuple[Rule, ...]:
    return tuple(filter(None, map(parse_rule, entries)))
