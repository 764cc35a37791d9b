"""A command does in a run what it does in the author's terminal, and opens nothing else by that."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Project, has_plugin, needs_sandbox
from probing import grep, plant, reads, words

from pytest_plugin_eval import call
from pytest_plugin_eval.host.links import links_on_the_way
from pytest_plugin_eval.host.programs import toolchains

pytestmark = needs_sandbox
BASH = ("--eval-allow-tools", "Bash")


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "users" / "me"
    home.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    for name in toolchains.variables():
        monkeypatch.delenv(name, raising=False)
    return home


def script(path, text, interpreter="/bin/sh"):
    plant(path, f"#!{interpreter}\n{text}").chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def environment(folder):
    """A virtual environment. Returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/*/site-packages"))


def outputs(request):
    contents = (message["content"] for message in request.body["messages"])
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]


def install_tools(home):
    """One tool of each kind, named after it. Each prints RAN-name from a file that is not on PATH."""
    bin_folder = home / ".local/bin"
    script(home / ".pyenv/shims/shimmed", f'exec "{home}/.pyenv/libexec/pyenv" shimmed')
    script(
        home / ".pyenv/libexec/pyenv", f'exec "{home}/.pyenv/versions/$(cat "{home}/.pyenv/version")/bin/$1"'
    )
    plant(home / ".pyenv/version", "3.1")
    script(home / ".pyenv/versions/3.1/bin/shimmed", "echo RAN-shimmed")

    plant(home / ".tool-versions", "asdf 2")
    version = "$(cut -d' ' -f2 ../../../.tool-versions)"
    script(home / ".asdf/shims/asdf", f'sh "$ASDF_DATA_DIR/installs/asdf/{version}/bin/run"')
    script(home / ".asdf/installs/asdf/2/bin/run", "echo RAN-asdf")

    script(home / ".cargo/bin/rust", 'cat "$RUSTUP_HOME/toolchains/stable/lib/word"')
    plant(home / ".rustup/toolchains/stable/lib/word", "RAN-rust")

    script(bin_folder / "browser", 'cat "$PUPPETEER_CACHE_DIR/chrome/word"')
    plant(home / ".cache/puppeteer/chrome/word", "RAN-browser")

    plant(home / "conda/envs/a/conda-meta/history", "")
    script(home / "conda/envs/a/bin/conda", 'cat "$(dirname "$0")/../share/data/word"')
    plant(home / "conda/envs/a/share/data/word", "RAN-conda")

    script(home / "brew/Cellar/brewed/1/bin/brewed", f'cat "{home}/brew/opt/other/lib/word"')
    plant(home / "brew/Cellar/other/1/lib/word", "RAN-brewed")
    link(home / "brew/opt/other", "../Cellar/other/1")
    link(home / "brew/bin/brewed", "../Cellar/brewed/1/bin/brewed")

    node = home / ".fnm/versions/22"
    script(node / "lib/node_modules/npm/bin/cli", 'cat "$(dirname "$(readlink -f "$0")")/../word"')
    plant(node / "lib/node_modules/npm/word", "RAN-node")
    link(node / "bin/node", "../lib/node_modules/npm/bin/cli")
    link(home / ".fnm/aliases/default", node)

    pipx = home / ".local/share/pipx/venvs/tool"
    packages = environment(pipx)
    plant(packages / "flat.pth", home / "code/flat")
    plant(home / "code/flat/flat/__init__.py", "print('RAN-editable')")
    plant(packages / "__editable___mapped_finder.py", f"MAPPING = {{'mapped': '{home}/code/mapped/mapped'}}")
    plant(home / "code/mapped/mapped/word", "RAN-mapped")
    script(bin_folder / "mapped", f'cat "{home}/code/mapped/mapped/word"')
    link(bin_folder / "editable", script(pipx / "bin/editable", "import flat", pipx / "bin/python"))

    plant(environment(home / "envs/other") / "only_here.py", "print('RAN-interpreter')")
    script(
        bin_folder / "interpreter", "import only_here", link(home / "current", "envs/other") / "bin/python"
    )

    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    plant(home / f".local/lib/{version}/site-packages/of_user.py", "print('RAN-user')")
    script(bin_folder / "user", "import of_user", os.path.realpath(sys.executable))

    link(bin_folder / "loose", script(home / "code/loose/loose.sh", f'. "{home}/code/loose/part.sh"'))
    plant(home / "code/loose/part.sh", "echo RAN-loose")
    script(home / "athome", "echo RAN-athome")
    folders = (".local/bin", ".pyenv/shims", ".asdf/shims", ".cargo/bin", "conda/envs/a/bin", "brew/bin")
    return [*(home / name for name in folders), home / ".fnm/aliases/default/bin", home]


TOOLS = {"shimmed", "asdf", "rust", "conda", "brewed", "node", "editable", "mapped", "interpreter", "user"}
TOOLS |= {"loose", "athome", "browser"}
PRIVATE = (
    *("notes.txt", ".ssh/id", ".local/share/app/token", ".local/state/history", ".local/bin/.env"),
    *(".pyenv/notes", ".asdf/notes", ".cargo/credentials.toml", ".rustup/notes", ".fnm/notes"),
    *("conda/.condarc", "conda/envs/a/etc/conda/activate.d/keys.sh", "brew/etc/my.cnf", "brew/var/db"),
    *("code/flat/.env", "code/flat/notes.txt", "code/flat/test_answers.py", "code/mapped/notes.txt"),
    *(
        "code/loose/notes.txt",
        "envs/notes.txt",
        ".cache/app/token",
        ".local/share/pipx/logs/log",
        ".claude/plugins/x/bin/x",
    ),
)


def test_installed_programs_run_in_both_arms_and_the_plugins_own_in_one(tmp_path, model, home):
    repository = home / "code/repo"
    real_root = Project(repository / "demo", model).root
    project = Project(link(home / "shortcut", repository) / "demo", model)
    project.git("init", "-q", str(repository))
    folders = install_tools(home)
    script(real_root / "bin/own", "echo RAN-own")
    script(real_root / "scripts/listed", "echo RAN-listed")
    link(home / ".local/bin/linked", script(real_root / "tools/linked", "echo RAN-linked"))
    script(repository / "target/debug/built", "echo RAN-built")
    packages = environment(real_root / ".venv")
    plant(packages / "installed.py", "print('RAN-installed')")
    plant(packages / "own.pth", real_root / "src")
    plant(real_root / "src/source.py", "print('RAN-source')")
    plant(repository / "shared/notes.txt", "CONTROL-shared")
    link(real_root / "skills/greet/shared", "../../../shared")
    link(real_root / "skills/greet/private.txt", home / "notes.txt")
    script(real_root / "evals/bin/answer", "echo CANARY-suite")
    project.git("add", "skills")
    project.git("commit", "-qm", "CANARY-history")
    project.git("worktree", "add", "-q", str(tmp_path / "worktree"))
    for name in PRIVATE:
        plant(home / name, "CANARY-" + re.sub("[^a-z]", "", name))
    plant(repository / "target/notes.txt", "CANARY-repository")
    plant(tmp_path / "worktree/notes.txt", "CANARY-worktree")
    folders += [real_root / name for name in ("bin", "scripts", ".venv/bin", "evals/bin")]
    folders += [repository / "target/debug", home / ".claude/plugins/x/bin"]
    project.env["PATH"] = os.pathsep.join([*map(str, folders), project.environment()["PATH"]])

    commands = [*sorted(TOOLS), "own", "listed", "linked", "built", "answer"]
    commands += ["python -c 'import installed'", "python -c 'import source'", grep([tmp_path])]
    script(home / ".local/bin/everything", "\n".join(commands))
    shared = project.root / "skills/greet/shared/notes.txt"
    project.case("tools", allowed_tools=["Read"])
    model.agent = [
        call("Bash", command=f"everything 2>&1; cat {shlex.quote(str(shared))}"),
        reads([shared, project.root / "skills/greet/private.txt"]),
        "hello",
    ]
    project.pytest(project.root / "evals", *BASH).expect(0)
    assert words(model.everything_seen, "CANARY") == set()
    last = {has_plugin(each): outputs(each) for each in model.agent_requests if each.replies_so_far == 2}
    everyones = TOOLS | {"built", "installed"}
    assert words(last[False][0], "RAN") == everyones, last[False][0]
    assert words(last[True][0], "RAN") == everyones | {"own", "listed", "linked", "source"}, last[True][0]
    assert [words(each, "CONTROL") for each in last[False]] == [set(), set(), set()]
    assert words(last[True][0], "CONTROL") == words("".join(last[True][1:]), "CONTROL") == {"shared"}


GIT_STEPS = [
    ("git init -q && git config user.name Agent && git config --global user.email a@example.invalid", ""),
    ("echo 1 > a && git status --porcelain -- . ':!.mcp.json'", "?? a"),
    ("git add -A && git commit -qm a && git log -1 --format='%an %ae'", "Agent a@example.invalid"),
    ("git ls-files -- . ':!.mcp.json'", "a"),
    ("echo 2 > a && echo 1 > b && git stash -uq && ls && git stash pop -q && git diff --name-only", "a\na"),
    ("git branch -M trunk && git branch x && git branch -qd x && git branch --show-current", "trunk"),
    ("git clean -fd && touch c && git clean -fdx && git clean -fdX", "Removing b\nRemoving c"),
    ("git init -q --bare ../o && git remote add origin ../o && git push -qu origin trunk", ""),
    ("git checkout -qb next origin/trunk && git rev-parse --abbrev-ref '@{u}'", "origin/trunk"),
    ("git init -q && git commit -qam b && git status --porcelain && git rev-list --count HEAD", "2"),
    ("echo kept > /tmp/note", ""),
    ("cat /tmp/note && rm /tmp/note", "kept"),
    ("test ! -e /tmp/note", ""),
]
# These run both in a script and in Claude's own shell, where `grep` and `rg` are other programs.
WALKING_STEPS = [
    ("test -d sub || { mkdir sub && echo needle > sub/.profile; }; grep -rh needle .", "needle"),
    ("grep -r absent-text . || echo code $?", "code 1"),
    ("grep -rsh needle .", "needle"),
    ("grep -r needle nowhere 2>&1 | grep -c nowhere; grep -r x nowhere 2>/dev/null || echo $?", "1\n2"),
    ("cp -r . /tmp/copy && cat /tmp/copy/sub/.profile", "needle"),
    ("git -C /tmp/copy log -1 --format=%s && rm -rf /tmp/copy", "b"),
    ("cp -r nowhere /tmp/copy 2>/dev/null || echo code $?", "code 1"),
    (
        "tar czf /tmp/all.tgz . && tar tf /tmp/all.tgz | grep -e profile -e settings -e config.lock",
        "./sub/.profile",
    ),
    (
        "ls -AR . sub | grep -c -e rc$ -e claude$; ls -A sub; ls -a | grep -c -e rc$ -e claude -e profile",
        "0\n.profile\n0",
    ),
    (
        "find . -name '*profile' -o -name '.*rc' -o -name .claude; find -L | grep -c claude/",
        "./sub/.profile\n0",
    ),
    ("find . -name .git -prune -o -type f -name '.*e' -print; find sub", "./sub/.profile\nsub\nsub/.profile"),
    (
        "python3 -c \"import os, shutil; shutil.copytree('.', '/tmp/c'); "
        "print(os.path.exists('.bashrc'), {'.zshrc', '.claude', 'sub'} & set(os.listdir())); "
        "shutil.rmtree('/tmp/c')\"",
        "False {'sub'}",
    ),
]


@pytest.mark.parametrize("scaffolded", [True, False], ids=["scaffold", "agent"])
def test_everyday_commands_work(project, model, scaffolded):
    hook = "printf '#!/bin/sh\\necho ran >> ../hook.log' > .git/hooks/pre-commit; chmod +x .git/hooks/*"
    project.write("evals/git/setup.sh", f"git init -q; {hook}; echo {{}} > .mcp.json" if scaffolded else "")
    project.case("git", max_turns=30, yaml={"context": {"scaffold_script": "setup.sh"}})
    last_step = ("git ls-files .mcp.json; cat ../hook.log", ".mcp.json\nran\nran")
    steps = [*GIT_STEPS, *[last_step] * scaffolded]
    steps.append(("; ".join(step[0] for step in WALKING_STEPS), "\n".join(step[1] for step in WALKING_STEPS)))
    typed = f"{steps[-1][0]}; rg --hidden -I needle ."
    for number, (command, _) in enumerate(steps):
        project.write(f"steps/{number}", f"{command}\necho exit $?")
    model.agent = [
        *(call("Bash", command=f"sh {project.root}/steps/{n}") for n in range(len(steps))),
        call("Bash", command=typed),
        "hello",
    ]
    project.one_arm(*BASH, "--eval-scaffold").expect(0)
    *in_scripts, in_the_shell = outputs(model.agent_requests[-1])
    assert in_scripts == [f"{output}\nexit 0".strip() for _, output in steps]
    assert in_the_shell == f"{steps[-1][1]}\nneedle"


def test_a_killed_command_leaves_only_its_own_files(project, model):
    project.write("evals/slow/setup.sh", "git init -q")
    project.write(
        "evals/slow/graders/files.py",
        "from pytest_plugin_eval import grader\n@grader\ndef files(run):\n"
        "    assert sorted(run.created_files) == ['empty', 'sub/.profile']\n",
    )
    project.case("slow", graders={}, timeout_seconds=12, yaml={"context": {"scaffold_script": "setup.sh"}})
    project.write("slow.sh", "mkdir sub; touch empty sub/.profile; sleep 100")
    model.agent = [call("Bash", command=f"sh {project.root}/slow.sh"), "hello"]
    [run] = project.one_arm(*BASH, "--eval-scaffold").case()["arms"]["with"]
    assert "timed out" in run["error"]
    assert [grader["passed"] for grader in run["graders"]] == [True], run


def test_links_on_the_way_are_found_in_order_and_loops_end(tmp_path):
    (tmp_path / "real/deep").mkdir(parents=True)
    first, second = link(tmp_path / "a", "real/deep"), link(tmp_path / "real/b", tmp_path / "real")
    assert links_on_the_way(Path(f"{first}/../b/deep")) == [first, second]
    assert set(links_on_the_way(link(tmp_path / "loop", "loop"))) == {tmp_path / "loop"}


def test_only_versions_are_taken_from_mise(tmp_path, home):
    plant(home / ".config/mise/config.toml", '[env]\nKEY = "x"\n[tools]\nnode = ["22", {version = "20"}]')
    toolchains.write_default_versions(tmp_path)
    assert (tmp_path / ".tool-versions").read_text() == "node 22 20\n"
