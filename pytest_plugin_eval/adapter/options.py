"""The command-line options and their ini keys.

To add one, add it to `OPTIONS` and give `Settings` a field of the same name. They are two files
because every pytest run imports this one, and only a session with evals needs the other.
"""

import sys
from typing import Any, Literal, NamedTuple, TextIO

import pytest

Kind = Literal["string", "int", "float", "bool", "linelist"]


class Range(NamedTuple):
    """The numbers that an option accepts, and how an error message words them."""

    lowest: float
    highest: float
    words: str


class Option(NamedTuple):
    """All that is known of one option: how it is parsed, checked and turned into a setting."""

    name: str
    kind: Kind
    metavar: str  # `a|b` also limits the value to those choices
    help: str
    has_ini_key: bool = True
    accepts: Range | None = None
    # "output": a path that the session writes. "maybe": a name, or a path that exists.
    path: Literal["output", "maybe"] | None = None
    # Each value is one more way to run every case. Typed values replace those of `addopts`.
    multiplies: bool = False

    @property
    def setting(self) -> str:
        """The name of its field in `Settings`."""
        if self.name == "dir":
            return "eval_dir"
        return self.name

    @property
    def key(self) -> str:
        return f"eval_{self.name}"

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")


OPTIONS = (
    Option(
        "plugin",
        "string",
        "NAME",
        "the plugin: a path, NAME, NAME@MARKETPLACE or NAME@skills-dir",
        path="maybe",
    ),
    Option(
        "dir", "string", "DIR", "the eval directory inside a plugin (default: its manifest's, else evals)"
    ),
    Option("all", "bool", "", "also collect the suites below the given paths"),
    Option(
        "claude",
        "string",
        "PATH",
        "the Claude Code binary (default: on PATH, else the [claude] extra's)",
        path="maybe",
    ),
    Option("scripted", "bool", "", "play the model from script.yaml files: free, and needs no key"),
    Option("trust_plugin", "bool", "", "run the plugin's code without asking", has_ini_key=False),
    Option(
        "runs",
        "int",
        "N",
        "runs of each case in each arm (default: the case's, else 3)",
        accepts=Range(1, 50, "a whole number from 1 to 50"),
    ),
    Option(
        "model",
        "linelist",
        "MODEL",
        "the agent's model (default: the case's, else Claude Code's); repeat it to compare models",
        multiplies=True,
    ),
    Option(
        "effort",
        "linelist",
        "low|medium|high|xhigh|max",
        "the agent's effort (default: the case's, else the model's); repeat it to compare efforts",
        multiplies=True,
    ),
    Option("judge_model", "string", "MODEL", "the model of the judge and of agent mocks (default: haiku)"),
    Option("ablation", "string", "with-without|none", "whether each case also runs without the plugin"),
    Option(
        "against",
        "string",
        "REF",
        "compare with the plugin at a git ref or in a folder, not with no plugin",
        path="maybe",
    ),
    Option(
        "max_cost_usd",
        "float",
        "USD",
        "start nothing more once this much is spent",
        accepts=Range(0, sys.float_info.max, "an amount of 0 or more"),
    ),
    Option(
        "reuse",
        "string",
        "none|baseline|unchanged|all",
        "which earlier runs may stand in (default: baseline)",
    ),
    Option("regrade", "bool", "", "grade stored runs again and start no agent", has_ini_key=False),
    Option(
        "allow_tools",
        "linelist",
        "TOOL",
        "grant a tool, or `declared`: the Write, Edit and Bash rules that each case lists; may be repeated",
    ),
    Option("disallow_tools", "linelist", "TOOL", "take a built-in tool away; may be repeated"),
    Option("scaffold", "bool", "", "run the cases' scaffold scripts, outside the sandbox"),
    Option("mocks", "string", "record|off", "off ignores mocks/ and starts the plugin's real MCP servers"),
    Option("allow_real_servers", "bool", "", "start the MCP servers that have no mock", has_ini_key=False),
    Option("keep_temp", "bool", "", "keep each run's folder and print its path"),
    Option(
        "threshold",
        "float",
        "0..1",
        "the score that a case must reach (default: 1)",
        accepts=Range(0, 1, "a number from 0 to 1"),
    ),
    Option(
        "min_delta",
        "float",
        "X",
        "fail each case whose Δ is below this",
        accepts=Range(-1, 1, "a number from -1 to 1"),
    ),
    Option("require_fired", "bool", "", "fail a case unless its with-only graders pass in every run"),
    Option("fail_on_regression", "bool", "", "fail if the suite scores lower than at --eval-against"),
    Option(
        "output_dir",
        "string",
        "DIR",
        "where the result goes (default: <eval dir>/results/<time>)",
        path="output",
    ),
    Option(
        "json", "string", "PATH", "also write the result here; --eval-json=- prints it alone", path="output"
    ),
    Option("report", "string", "PATH", "write the HTML report here", path="output"),
    Option("summary", "string", "PATH", "append a Markdown summary to this file", path="output"),
)


def add_options(parser: pytest.Parser) -> None:
    """Declare every option to pytest. Each defaults to None, so `Settings` holds the real defaults."""
    group = parser.getgroup("plugin-eval", "evals of Claude Code plugins")
    for option in OPTIONS:
        # Without `dest`, pytest would go through all of its own options for each of ours.
        group.addoption(option.flag, dest=option.key, default=None, help=option.help, **_parsing(option))
        if option.has_ini_key:
            # Such a key is text with a value on each line. As a list, TOML would refuse a single name.
            kind = "string" if option.multiplies else option.kind
            parser.addini(option.key, f"default for {option.flag}", type=kind, default=None)
    group.addoption(
        "--eval-no-scaffold",
        dest="eval_scaffold",
        action="store_false",
        default=None,
        help="undo --eval-scaffold",
    )


def _parsing(option: Option) -> dict[str, Any]:
    """The arguments that tell argparse how to read the option."""
    if option.kind == "bool":
        return {"action": "store_true"}
    if option.kind == "linelist":
        return {"metavar": option.metavar, "action": "append"}
    types = {"string": str, "int": int, "float": float}
    return {"metavar": option.metavar, "type": types[option.kind]}


json_output = pytest.StashKey[TextIO]()  # the real standard output, under --eval-json=-
planned = pytest.StashKey[bool]()  # on the items of cases that were asked for
