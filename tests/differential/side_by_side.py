"""Runs `claude plugin eval` and pytest on one suite against one script, and lists where they differ."""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from deliberate import name_of
from harness import CLAUDE, Outcome, has_plugin, llm

from pytest_plugin_eval import say

ABSENT = "<absent>"
_MARK = re.compile(r"\[(case|subagent) ([\w-]+)\]")
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in [
        (r"(?<=/)-tmp-[\w-]+", "<project>"),
        (r"/tmp/(claude-eval-\w+|pe-\w+/run)", "<run>"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uuid>"),
        (r"\d+\.sock", "<socket>"),
        (r"(toolu|msg)_\d{6}", r"<\1>"),
        (r"\b[0-9a-f]{64}\b", "<device>"),
        (r"\ba[0-9a-f]{16}\b", "<agent>"),
        (r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?", "<date>"),
        (r'((?:_ms|Ms)\\*"?[:>] ?)[\d.]+', r"\g<1>0"),
        (r"\[(?:…|\.\.\. )(\d+) \w+ (?:elided…|left out \.\.\.)]", r"<\1 cut>"),
    ]
]


class Difference(NamedTuple):
    path: str
    theirs: Any
    ours: Any


def masked(text):
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text


def mentions(word, **settings):
    """An `llm` grader that passes only if the word reached the judge in the evidence."""
    return llm(f"Backwards, it says <<{word[::-1]}>>.", **settings)


@dataclass
class Side:
    outcome: Outcome
    agent_requests: list
    judge_requests: list

    def run(self, case, arm="with"):
        return self.outcome.case(case)["arms"][arm][0]

    def verdicts(self, case, arm="with"):
        return {grader["name"]: grader["passed"] for grader in self.run(case, arm)["graders"]}

    def results(self, case):
        """What the tools answered in the last request of the case's with-arm."""
        requests = [each for each in self.agent_requests if _place(each)[:3] == (case, "with", "case")]
        blocks = [block for message in requests[-1].body["messages"] for block in _blocks(message)]
        return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def facts(self):
        requests = {}
        for request in self.agent_requests:
            body = json.loads(masked(json.dumps(request.body, ensure_ascii=False)))
            body["tools"] = {tool["name"]: tool for tool in body["tools"]} | {"order": request.tools}
            requests.setdefault(".".join(map(str, _place(request))), []).append(body)
        result = (
            json.loads(masked(json.dumps(self.outcome.json, ensure_ascii=False)))
            if self.outcome.folder
            else {}
        )
        for case in result.get("cases", []):
            for run in (run for runs in case["arms"].values() for run in runs):
                for verdict in run["graders"]:
                    verdict.get("judgeVotes", []).sort()  # votes are cast at the same time
        return {"exit": self.outcome.code, "result": _by_name(result), "requests": requests}


@dataclass
class Comparison:
    theirs: Side
    ours: Side
    differences: list = field(init=False)

    def __post_init__(self):
        self.differences = list(_differences(self.theirs.facts(), self.ours.facts(), ""))

    def differs_only_in(self, *names, **cases):
        """Each difference is a deliberate one, and each that is named here did show.

        A keyword gives the cases in which that difference alone accounts for the outcome.
        """
        cases = {name.replace("_", "-"): affected for name, affected in cases.items()}
        found = {each: name_of(each, names, cases) for each in map(_hashable, self.differences)}
        if unexplained := {_show(each): each.path for each, name in found.items() if name is None}:
            print(self.theirs.outcome.output, self.ours.outcome.output)
            raise AssertionError("".join(f"\n{path}{values}" for values, path in unexplained.items()))
        assert {*names, *cases} - set(found.values()) == set(), "no longer a difference"
        return self


class Suite:
    """Cases with their scripts. A mark in each prompt tells the model which script to play."""

    def __init__(self, project):
        self.project = project
        self.scripts = {}
        self.answer = lambda request: "no answer"  # of agent mocks
        project.env["TMPDIR"] = "/tmp"  # where the masks look for a run's folder
        project.model.agent = self._play
        project.model.judge = self._judge

    def script(self, name, turns="hello", without=None, subagent=None):
        self.scripts[name] = {"with": turns, "without": without or turns, "subagent": subagent}
        return f"[case {name}]"

    def case(self, name, turns="hello", *, without=None, subagent=None, prompt="Greet me.", **fields):
        mark = self.script(os.path.basename(name), turns, without, subagent)
        self.project.case(name, f"{prompt} {mark}", **fields)

    def theirs(self, *flags, target=".", cwd=None):
        command = (CLAUDE, "plugin", "eval", target, "--trust-plugin", "--no-publish", *_JUDGE, *flags)
        return self._side(self.project.finish(self.project.start(*command, cwd=cwd)))

    def ours(self, *flags, paths=("evals",), cwd=None):
        renamed = [re.sub(r"^--(?!eval-)", "--eval-", flag) for flag in (*_JUDGE, *flags)]
        return self._side(self.project.pytest(*paths, *renamed, cwd=cwd))

    def compare(self, *flags, target=".", paths=("evals",), cwd=None):
        """`flags` are the reference's; ours are the same after `--eval-`."""
        return Comparison(
            self.theirs(*flags, target=target, cwd=cwd), self.ours(*flags, paths=paths, cwd=cwd)
        )

    def _side(self, outcome):
        model = self.project.model
        side = Side(outcome.expect(outcome.code), list(model.agent_requests), list(model.judge_requests))
        model.forget()
        return side

    def _play(self, request):
        case, arm, who, turn = _place(request)
        turns = self.scripts[case][arm if who == "case" else who]
        turns = turns(request) if callable(turns) else turns
        return turns[min(turn, len(turns) - 1)] if isinstance(turns, list) else turns

    def _judge(self, request):
        if wanted := re.search("<<(.*?)>>", request.text):
            return say("PASS" if wanted[1][::-1] in json.dumps(request.body["messages"]) else "FAIL")
        return self.answer(request)


_JUDGE = ("--judge-model", "claude-haiku-4-5")


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _place(request):
    """The case, the arm, who speaks, and how many turns they have had since the prompt."""
    messages = request.body["messages"]
    for index, message in enumerate(messages):
        said = " ".join(block.get("text", "") for block in _blocks(message))
        if message["role"] == "user" and (mark := _MARK.search(said)):
            turn = sum(later["role"] == "assistant" for later in messages[index:])
            return mark[2], "with" if has_plugin(request) else "without", mark[1], turn
    raise AssertionError(f"a request belongs to no case: {request.opening}")


def _by_name(value):
    """Lists of cases and graders become mappings, so that a path names them; their order is kept."""
    if isinstance(value, dict):
        return {key: _by_name(item) for key, item in value.items()}
    if isinstance(value, list) and value and all(isinstance(item, dict) and "name" in item for item in value):
        named = {item["name"]: _by_name(item) for item in value}
        assert len(named) == len(value)
        return named | {"order": list(named)}
    return [_by_name(item) for item in value] if isinstance(value, list) else value


def _differences(theirs, ours, path):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in {**theirs, **ours}:
            yield from _differences(
                theirs.get(key, ABSENT), ours.get(key, ABSENT), f"{path}.{key}".lstrip(".")
            )
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(*pair, f"{path}.{index}")
    elif not _same(theirs, ours):
        yield Difference(path, theirs, ours)


def _same(theirs, ours):
    if {type(theirs), type(ours)} <= {int, float}:
        return abs(theirs - ours) < 1e-9  # sums of doubles
    return type(theirs) is type(ours) and theirs == ours


def _hashable(difference):
    path, *values = difference
    return Difference(path, *(json.dumps(each) if isinstance(each, dict | list) else each for each in values))


def _show(difference):
    theirs, ours = map(repr, difference[1:])
    same = next((n for n, pair in enumerate(zip(theirs, ours, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, same - 40)
    return f"\n    theirs: {theirs[start:][:200]}\n    ours:   {ours[start:][:200]}"
