"""A plugin on disk, a scripted model on loopback, and pytest or the reference run between them."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import warm_pytest

from pytest_plugin_eval import say
from pytest_plugin_eval.scripted.api import DUMMY_KEY, Failure, Reply, ScriptedApi
from pytest_plugin_eval.scripted.replies import thinking
from pytest_plugin_eval.scripted.script import Script

REPOSITORY = Path(__file__).parent.parent
CLAUDE = Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
SKILL_DESCRIPTION = "Greets people in the house style"
_AMBIENT_PREFIXES = ("ANTHROPIC_", "CLAUDE", "AWS_", "EVAL_", "XDG_", "PYTEST_ADDOPTS")
HANG = Reply(blocks=[], delay_seconds=600)
THINKING_DELTAS = 3
JUDGE = ("--eval-judge-model", "claude-haiku-4-5")


def seal(monkeypatch, home):
    """No ambient credentials or configuration, and a throwaway home."""
    for name in list(os.environ):
        if name.startswith(_AMBIENT_PREFIXES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    monkeypatch.setenv("CLAUDE_CODE_CERT_STORE", "bundled")  # reading the system's slows each start
    # Whatever forgets its scripted model finds a closed port on loopback.
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")


def needs(*programs):
    """Outside CI a test skips without them, so that a clone needs only Python."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(
        bool(missing) and not os.environ.get("CI"), reason=f"needs {', '.join(missing)}"
    )


needs_sandbox = needs(*["bwrap", "socat"] * (sys.platform == "linux"))


def has_plugin(request):
    return SKILL_DESCRIPTION in request.text


def play(request, *turns):
    """The turn that is due; the last one repeats."""
    return turns[min(request.replies_so_far, len(turns) - 1)]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Model:
    """Set `agent` and `judge` to a reply, or to a function from the request to one.

    A reply is text, `say(...)`, `call(...)`, a list of those by turn, a `Reply` or a `Failure`.
    Like a real model, it thinks before it answers whenever the request allows that. Set `thinks` to
    False for a model that does not.
    """

    def __init__(self):
        self.agent = "hello"
        self.judge = "PASS"
        self.thinks = True
        self.agent_requests = []
        self.judge_requests = []  # all that have no tools, so agent mocks' too
        self.api = ScriptedApi(self.respond)

    @property
    def runs(self):
        """The first request of each run."""
        return [request for request in self.agent_requests if request.replies_so_far == 0]

    @property
    def everything_seen(self):
        return "\n".join(json.dumps(request.body) for request in self.agent_requests + self.judge_requests)

    def forget(self):
        self.agent_requests.clear()
        self.judge_requests.clear()

    def respond(self, request):
        (self.agent_requests if request.tools else self.judge_requests).append(request)
        reply = self.agent if request.tools else self.judge
        reply = reply(request) if callable(reply) else reply
        reply = play(request, *reply) if isinstance(reply, list) else reply
        if isinstance(reply, Failure):
            return reply
        if not isinstance(reply, Reply):
            reply = streamed(reply)
        if self.thinks and request.allows_thinking and reply.blocks and reply.blocks[0]["type"] != "thinking":
            return replace(reply, blocks=[thinking(THINKING_DELTAS), *reply.blocks])
        return reply


@dataclass(frozen=True, kw_only=True)
class Played(Script):
    """A script whose turns the test's model plays, for a run that is made without a session."""

    model: Model

    def player(self):
        return self.model.respond


def streamed(turn, **settings):
    """Text, `say(...)` or `call(...)` as a `Reply` with the usual usage and any other of its fields."""
    if isinstance(turn, str):
        turn = say(turn)
    return Reply(**{"blocks": list(turn.blocks), "input_tokens": 1000, "output_tokens": 100, **settings})


def slowly(text, seconds):
    return streamed(text, delay_seconds=seconds)


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    folder: Path | None  # of the result that this invocation wrote below the plugin

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        assert self.folder, self.output
        return json.loads((self.folder / "aggregate-result.json").read_text())

    def case(self, name=None):
        [case] = [case for case in self.json["cases"] if name in (None, case["name"])]
        return case

    @property
    def figures(self):
        """Each case's name, status and aggregates, less the one that depends on the clock."""
        cases = self.json["cases"]
        return [(case["name"], case["status"], case["aggregates"] | {"deltaSeconds": None}) for case in cases]

    def expect(self, code, *fragments):
        assert self.code == code, self.output
        assert "Traceback" not in self.output, self.output
        for fragment in fragments:
            assert fragment in self.output, self.output
        return self


class Project:
    """The plugin `demo`, with the skill `demo:greet`."""

    def __init__(self, root, model):
        self.root = root
        self.model = model
        self.env = {"ANTHROPIC_BASE_URL": model.api.url, "ANTHROPIC_API_KEY": DUMMY_KEY}  # None unsets
        self.write(".claude-plugin/plugin.json", {"name": "demo", "version": "1.0.0"})
        self.write(
            "skills/greet/SKILL.md", f"---\nname: greet\ndescription: {SKILL_DESCRIPTION}\n---\nSay hello.\n"
        )
        self._known_results = set()

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def markdown(self, path, fields, body=""):
        lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
        return self.write(path, f"---\n{lines}---\n{body}\n")

    def case(self, name, prompt="Greet me.", *, graders=None, yaml=None, **fields):
        """One run an arm and one grader that wants `hello`, unless told otherwise."""
        self.markdown(f"evals/{name}/prompt.md", {"runs": 1, **fields}, prompt)
        for grader, settings in ({"greets": regex("hello")} if graders is None else graders).items():
            self.markdown(f"evals/{name}/graders/{grader}.md", settings)
        if yaml:
            self.write(f"evals/{name}/case.yaml", {"schema_version": "1.1", "name": Path(name).name, **yaml})

    def hook(self, event, command, matcher="", **more):
        hooks = [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]
        self.write("hooks/hooks.json", {"hooks": {event: hooks}})

    def environment(self):
        env = {
            **os.environ,
            "PATH": f"{CLAUDE.parent}:{os.environ['PATH']}",
            "COLUMNS": "160",
            "TOX_ENV_DIR": None,  # else all projects share one cache, and so `--lf`
            "PYTHONDONTWRITEBYTECODE": None,  # it would add to the start-up of every test
            "PYTEST_ADDOPTS": " ".join(f"-p no:{name}" for name in warm_pytest.PLUGINS_OFF),
            **dict.fromkeys(
                name for name in os.environ if name.startswith(("PYTEST_XDIST", "PYTEST_CURRENT"))
            ),
            **self.env,
        }
        return {name: value for name, value in env.items() if value is not None}

    def start(self, *command, cwd=None):
        self._known_results = self._results()
        return subprocess.Popen(
            list(map(str, command)),
            cwd=cwd or self.root,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start_pytest(self, *arguments, trust=True, cwd=None):
        return self.start(
            sys.executable, "-m", "pytest", *["--eval-trust-plugin"] * trust, *arguments, cwd=cwd
        )

    def finish(self, process, timeout=120):
        with process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return self._outcome(process.returncode, stdout, stderr)

    @contextlib.contextmanager
    def running(self, *arguments, trust=True, cwd=None):
        """A session for the test to act on, and then to `finish`. It is killed if the test fails first."""
        self._known_results = self._results()
        words = [*["--eval-trust-plugin"] * trust, *map(str, arguments)]
        env = {name: str(value) for name, value in self.environment().items()}
        with warm_pytest.Process(words, cwd=cwd or self.root, env=env) as process:
            yield process

    def pytest(self, *arguments, trust=True, cwd=None):
        if any(name.startswith(("PYTHON", "LC_", "LANG", "TZ")) for name in self.env):  # read at start-up
            return self.finish(self.start_pytest(*arguments, trust=trust, cwd=cwd))
        with self.running(*arguments, trust=trust, cwd=cwd) as process:
            return self.finish(process)

    def evals(self, *arguments):
        return self.pytest("evals", *arguments)

    def one_arm(self, *arguments):
        return self.evals("--eval-ablation", "none", *arguments)

    def command(self, *arguments, cwd=None):
        """`plugin-eval`."""
        return self.finish(self.start(Path(sys.executable).with_name("plugin-eval"), *arguments, cwd=cwd))

    def reference(self, *arguments):
        return self.finish(
            self.start(CLAUDE, "plugin", "eval", ".", "--trust-plugin", "--no-publish", *arguments)
        )

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True, text=True
        )
        return done.stdout

    def _outcome(self, code, stdout, stderr):
        new = max(self._results() - self._known_results, default=None)
        return Outcome(code, stdout, stderr, new and new.parent)

    def _results(self):
        return set(self.root.rglob("aggregate-result.json"))


def regex(pattern, **settings):
    return {"type": "regex", "pattern": pattern, **settings}


def llm(criteria="It is polite.", **settings):
    return {"type": "llm", "criteria": criteria, **settings}


def tool_used(tool, **settings):
    return {"type": "tool_used", "tool": tool, **settings}
