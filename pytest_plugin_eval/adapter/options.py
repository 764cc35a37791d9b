"""The command-line options, and the ini keys of those that last."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TextIO

import pytest

Kind = Literal["string", "int", "float", "bool", "linelist"]


class Option(NamedTuple):
    name: str
    kind: Kind
    metavar: str
    help: str
    lasting: bool = True

    @property
    def key(self) -> str:
        return f"eval_{self.name}"

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")


OPTIONS = (
    Option("plugin", "string", "NAME", "the plugin: a path, NAME, NAME@MARKETPLACE or NAME@skills-dir"),
    Option(
        "dir", "string", "DIR", "the eval directory inside a plugin (default: its manifest's, else evals)"
    ),
    Option("all", "bool", "", "also collect the suites below the given paths"),
    Option(
        "claude", "string", "PATH", "the Claude Code binary (default: on PATH, else the [claude] extra's)"
    ),
    Option("scripted", "bool", "", "play the model from script.yaml files: free, and needs no key"),
    Option("trust_plugin", "bool", "", "run the plugin's code without asking", lasting=False),
    Option("runs", "int", "N", "runs of each case in each arm (default: the case's, else 3)"),
    Option("model", "string", "MODEL", "the agent's model (default: the case's, else Claude Code's)"),
    Option("judge_model", "string", "MODEL", "the model of the judge and of agent mocks (default: haiku)"),
    Option("ablation", "string", "with-without|none", "whether each case also runs without the plugin"),
    Option(
        "against", "string", "REF", "compare with the plugin at a git ref or in a folder, not with no plugin"
    ),
    Option("max_cost_usd", "float", "USD", "start nothing more once this much is spent"),
    Option("reuse", "string", "none|baseline|all", "which earlier runs may stand in (default: baseline)"),
    Option("regrade", "bool", "", "grade stored runs again and start no agent", lasting=False),
    Option("allow_tools", "linelist", "TOOL", "grant a tool that is not read-only; may be repeated"),
    Option("disallow_tools", "linelist", "TOOL", "take a built-in tool away; may be repeated"),
    Option("scaffold", "bool", "", "run the cases' scaffold scripts, outside the sandbox"),
    Option("mocks", "string", "record|off", "off ignores mocks/ and starts the plugin's real MCP servers"),
    Option("allow_real_servers", "bool", "", "start the MCP servers that have no mock", lasting=False),
    Option("keep_temp", "bool", "", "keep each run's folder and print its path"),
    Option("threshold", "float", "0..1", "the score that a case must reach (default: 1)"),
    Option("min_delta", "float", "X", "fail each case whose Δ is below this"),
    Option("require_fired", "bool", "", "fail a case unless its with-only graders pass in every run"),
    Option("output_dir", "string", "DIR", "where the result goes (default: <eval dir>/results/<time>)"),
    Option("json", "string", "PATH", "also write the result here; --eval-json=- prints it alone"),
    Option("report", "string", "PATH", "write the HTML report here"),
    Option("summary", "string", "PATH", "append a Markdown summary to this file"),
)
_PARSING: dict[Kind, dict[str, Any]] = {
    "int": {"type": int},
    "float": {"type": float},
    "linelist": {"action": "append"},
}


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("plugin-eval", "evals of Claude Code plugins")
    for option in OPTIONS:
        parsing = {"action": "store_true"} if option.kind == "bool" else {"metavar": option.metavar}
        group.addoption(
            option.flag, default=None, help=option.help, **parsing, **_PARSING.get(option.kind, {})
        )
        if option.lasting:
            parser.addini(option.key, f"default for {option.flag}", type=option.kind, default=None)
    group.addoption(
        "--eval-no-scaffold",
        dest="eval_scaffold",
        action="store_false",
        default=None,
        help="undo --eval-scaffold",
    )


json_output = pytest.StashKey[TextIO]()  # the real standard output, under --eval-json=-
planned = pytest.StashKey[bool]()  # on the items of cases that were asked for
