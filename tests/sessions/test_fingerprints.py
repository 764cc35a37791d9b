"""A change to any input of a run changes its fingerprint, and nothing else does."""

import contextlib
from dataclasses import replace

import pytest
from harness import CLAUDE, regex

from pytest_plugin_eval.agent.inputs import fingerprint
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.host.binary import Claude
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.model.fingerprint import PUBLIC_VALUES
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in

CONTEXT = {"context": {"scaffold_script": "setup.sh", "history_file": "history.jsonl", "add_dirs": ["data"]}}
COMMIT = "git init -q; echo 1 > a; git add .; git commit -qm First"


def history(text):
    return f'{{"type":"user","uuid":"1","parentUuid":null,"message":{{"role":"user","content":"{text}"}}}}\n'


class Inputs:
    def __init__(self, project, monkeypatch):
        self.project, self.write, self.setenv = project, project.write, monkeypatch.setenv
        self.settings, self.version, self.login = Settings(scaffold=True), "2.1.358", "API key"
        self.case()
        self.write("evals/c/setup.sh", COMMIT)
        self.write("evals/c/history.jsonl", history("Earlier"))
        self.write("evals/c/data/a.txt", "a")
        self.write("evals/mocks/shop/get.md", "{{file:fixtures/{input.id}.txt}}")
        self.write("evals/mocks/shop/fixtures/1.txt", "one")

    def case(self, prompt="Hi.", **fields):
        self.project.case("c", prompt, yaml=CONTEXT, **fields)

    def choose(self, **settings):
        self.settings = replace(self.settings, **settings)

    def fingerprint(self, arm=Arm.WITH):
        root = self.project.root
        file = root / "evals/c/prompt.md"
        case = entries_in(file, Discovery(self.settings, root).suite_at(file))[0].load()
        planner = Planner(self.settings, [root / "page.html"])
        claude = Claude(path=CLAUDE, version=self.version)
        with contextlib.closing(Runner(claude, lambda: Credentials(label=self.login))) as runner:
            return runner.prepare(
                planner.job(planner.ungraded("c", case), arm, runner.supervisor.folder)
            ).fingerprint


@pytest.fixture
def inputs(project, monkeypatch):
    return Inputs(project, monkeypatch)


@pytest.fixture
def by_result_alone(monkeypatch):
    """A scaffold's text is an input too, which would hide a gap in the description of what it leaves."""
    monkeypatch.setattr(fingerprint, "order_of_writing", lambda case: None)


CHANGES = [
    ("prompt", lambda it: it.case("Hello.")),
    ("prompt", lambda it: it.case(append_system_prompt="Be brief.")),
    ("limits", lambda it: it.case(max_turns=3)),
    ("limits", lambda it: it.case(timeout_seconds=30)),
    ("grants", lambda it: it.case(allowed_tools=["Read"])),
    ("grants", lambda it: it.case(disallowed_tools=["Grep"])),
    ("grants", lambda it: it.choose(allow_tools=("Bash(ls *)",))),
    ("model", lambda it: it.choose(model="sonnet")),
    ("model", lambda it: it.case(model="sonnet")),
    ("model", lambda it: it.setenv("ANTHROPIC_MODEL", "sonnet")),
    ("model", lambda it: it.setenv("ANTHROPIC_DEFAULT_OPUS_MODEL", "claude-opus-4-8")),
    ("endpoint", lambda it: it.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:10")),
    ("endpoint", lambda it: setattr(it, "login", "Claude Code login")),
    ("endpoint", lambda it: it.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-route: large")),
    ("endpoint", lambda it: it.setenv("ANTHROPIC_BEDROCK_SERVICE_TIER", "flex")),
    ("Claude Code version", lambda it: setattr(it, "version", "2.1.359")),
    ("environment", lambda it: it.setenv("MAX_THINKING_TOKENS", "0")),
    ("EVAL_* values", lambda it: it.setenv("EVAL_REGION", "eu")),
    ("EVAL_* values", lambda it: it.case(env={"EVAL_REGION": "eu"})),
    ("mocks", lambda it: it.write("evals/mocks/shop/fixtures/1.txt", "uno")),
    ("mocks", lambda it: it.write("evals/c/mocks/shop/get.md", "mine")),
    ("history", lambda it: it.write("evals/c/history.jsonl", history("Before"))),
    ("add_dirs", lambda it: it.write("evals/c/data/a.txt", "b")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; echo 2 > a")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; chmod +x a")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; mkdir empty")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; echo x > ~/.toolrc")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; git checkout -qb topic")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; git rm -q --cached a")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT} -m Why")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT} --date 2020-01-01T00:00")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; chmod -w a")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; touch -t 202001010000 a")),
    ("workspace", lambda it: it.write("evals/c/setup.sh", f"{COMMIT}; git checkout -q --detach")),
    ("plugin", lambda it: it.write("skills/greet/reference.md", "More.")),
    ("plugin", lambda it: it.write("hooks/evals/rules.txt", "A hook may read this.")),
    ("plugin", lambda it: it.write("node_modules/left-pad/package.json", "{}")),
    ("plugin", lambda it: it.write("skills/evals/SKILL.md", "A skill may have this name.")),
    ("plugin", lambda it: (it.project.root / "skills/greet/SKILL.md").chmod(0o755)),
]


@pytest.mark.parametrize(("kind", "change"), CHANGES)
def test_a_changed_input_misses(inputs, by_result_alone, kind, change):
    before = inputs.fingerprint()
    change(inputs)
    changed = {name for name, value in inputs.fingerprint().items() if value != before[name]}
    assert changed - {PUBLIC_VALUES} == {kind}


@pytest.mark.parametrize(
    ("name", "one", "other", "is_a_setting"),
    [
        ("EVAL_API_TOKEN", "first-token-1", "dummy", False),
        ("EVAL_DATABASE", "pg://me:first-word-1@db/a", "pg://me:second-word-2@db/a", False),
        ("EVAL_DATABASE", "pg://me:first-word-1@db/a", "pg://me:first-word-1@db/b", True),
        ("EVAL_AUTH_ENABLED", "true", "false", True),
    ],
)
def test_a_new_secret_is_told_from_a_new_setting(inputs, name, one, other, is_a_setting):
    inputs.setenv(name, one)
    before = inputs.fingerprint()
    inputs.setenv(name, other)

    assert (inputs.fingerprint()[PUBLIC_VALUES] != before[PUBLIC_VALUES]) is is_a_setting


def test_the_judges_model_counts_when_it_plays_a_mock(inputs):
    inputs.write("evals/mocks/shop/ask.md", "---\ntype: agent\n---\nBe a shop.")
    before = inputs.fingerprint()
    inputs.choose(judge_model="sonnet")
    assert inputs.fingerprint() != before


def test_what_hooks_may_lack_is_no_input_of_a_baseline(inputs):
    with_plugin, baseline = inputs.fingerprint(), inputs.fingerprint(Arm.WITHOUT)
    inputs.case(env={"EVAL_HOOKS_IGNORE": "registry.test"})
    assert inputs.fingerprint() != with_plugin
    assert inputs.fingerprint(Arm.WITHOUT) == baseline


def test_graders_caches_outputs_and_keys_are_no_input(inputs):
    before = inputs.fingerprint()
    inputs.case(graders={"greets": regex("other")}, tags=["x"], runs=5)
    inputs.write("evals/c/setup.sh", f"# A comment.\n{COMMIT}")
    for path in (
        ".git/HEAD",
        ".pytest_cache/v/x",
        "hooks/__pycache__/a.pyc",
        "page.html",
        "out/stored-runs.jsonl",
    ):
        inputs.write(path, "x")
    inputs.write("skills/greet/evals/evals.json", "{}")
    inputs.write("earlier.json", '{\n  "schemaVersion": 1,\n  "claudeVersion": "2.1.358"}')
    inputs.write(
        "junit.xml", '<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"></testsuites>'
    )
    inputs.write("being-written.json", "")
    inputs.write("log.txt", "====== test session starts ======\n")
    inputs.write("pytest.ini", "[pytest]\neval_threshold = 0.8\n")
    inputs.setenv("LC_TERMINAL", "iTerm2")
    inputs.setenv("AWS_REGION", "eu-west-1")
    inputs.setenv("ANTHROPIC_API_KEY", "another-dummy-key")
    for path in ("evals/c/data/.a.txt.swp", "evals/mocks/shop/get.md~", "evals/mocks/shop/.get.md.swp"):
        inputs.write(path, "x")
    inputs.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    inputs.choose(threshold=0.5, judge_model="sonnet")
    assert inputs.fingerprint() == before


def with_remote(path, branch="main"):
    return f"git init -q --bare {path}; git remote add origin {path}; git push -q {path} HEAD:{branch}"


def commits(*messages):
    return "git init -q; " + "; ".join(f"git commit -q --allow-empty -m {message}" for message in messages)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (commits("fix", "feature", "chore"), commits("feature", "fix", "chore")),
        (f"{COMMIT}; {with_remote('~/r.git')}", f"{COMMIT}; {with_remote('~/r.git', 'topic')}"),
        (f"{COMMIT}; git tag -a v1 -m old", f"{COMMIT}; git tag -a v1 -m new"),
        (f"{commits('a', 'b')}; git tag v1", f"{commits('a', 'b')}; git tag v1 HEAD^"),
        (f"{COMMIT}; echo 2 > a; git stash -q", f"{COMMIT}; echo 3 > a; git stash -q"),
    ],
)
def test_histories_that_the_agent_could_tell_apart_differ(inputs, by_result_alone, one, other):
    inputs.write("evals/c/setup.sh", one)
    before = inputs.fingerprint()
    inputs.write("evals/c/setup.sh", other)
    assert inputs.fingerprint()["workspace"] != before["workspace"]


@pytest.mark.parametrize(
    "steps",
    [
        "git tag -a v1 -m One; git checkout -qb topic; echo 2 > a; git stash -q; git merge -q v1",
        with_remote("$PWD/.remote.git") + "; git gc -q",
        with_remote("$HOME/remote.git"),
        with_remote("./remote"),
    ],
)
def test_a_history_that_was_made_just_now_matches_a_later_one(inputs, steps):
    inputs.write("evals/c/setup.sh", f"{COMMIT}; {steps}; sleep 1")
    assert inputs.fingerprint() == inputs.fingerprint()


@pytest.mark.parametrize("script", ["setup.sh", "more.sh", "../../tools/fill.sh"])
def test_files_that_are_written_in_another_order_miss(inputs, script):
    inputs.write("evals/c/setup.sh", f'bash "$(dirname "$0")/{script}"')
    inputs.write(f"evals/c/{script}", "touch one; touch two")
    before = inputs.fingerprint()
    inputs.write(f"evals/c/{script}", "touch two; touch one")
    assert inputs.fingerprint()["workspace"] != before["workspace"]


def test_a_scaffold_that_writes_in_parallel_and_keeps_a_log_matches_itself(inputs):
    steps = 'for n in 1 2 3 4 5 6; do touch $n & done; wait; echo ran >> "$(dirname "$0")/setup.log"'
    inputs.write("evals/c/setup.sh", steps)
    assert inputs.fingerprint() == inputs.fingerprint()


def test_a_key_among_the_custom_headers_is_no_input(inputs):
    inputs.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-route: large\nAuthorization: Bearer one")
    before = inputs.fingerprint()
    inputs.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-route: large\nAuthorization: Bearer two")
    assert inputs.fingerprint() == before
