"""Times us beside `claude plugin eval`: python benchmarks/beside_reference.py [SCENARIO ...]"""

import re
import shutil
from dataclasses import replace

from bench import add_cases, main, ours, play_slowly, reference, row

from pytest_plugin_eval import call


def _first_runs(project, label, workers=("8", "24")):
    theirs = reference(project, "-j", "8")
    row(f"{label}: the reference, `-j 8`", theirs)
    for count in workers:
        shutil.rmtree(project.root / "evals/results")
        row(f"{label}: first run, `-n {count}`", ours(project, "-n", count), theirs)
    return theirs


def typical(project):
    add_cases(project, 12, judged=2)
    play_slowly(project.model, lambda request: 3, 1)
    theirs = _first_runs(project, "Typical", workers=("8", "24", "36", "auto"))
    project.write("skills/greet/style.md", "An edit to the plugin.")
    row("Typical: after a plugin edit, `-n 8`", ours(project, "-n", "8"), theirs)
    for grader in project.root.glob("evals/*/graders/greets.md"):
        grader.write_text(grader.read_text().replace("hello", "hel+o"))
    row("Typical: after a regex edit, `--eval-regrade`", ours(project, "--eval-regrade"), theirs)


def edits(project):
    """The typical suite with a skill for each case and a SessionStart hook, replayed after edits."""
    add_cases(project, 12, judged=2, allowed_tools=["Glob", "Skill"])
    play_slowly(project.model, lambda request: 3, 1)
    without_skills = project.model.agent

    def write_skill(number, body):
        fields = {"name": f"guest-{number}", "description": f"Greets visitor {number}"}
        project.markdown(f"skills/guest-{number}/SKILL.md", fields, body)

    def agent(request):
        reply = without_skills(request)
        if request.replies_so_far or "demo:guest-0" not in request.text:
            return reply
        number = re.search(r"Greet guest (\d+)", request.text)[1]
        return replace(reply, blocks=list(call("Skill", skill=f"demo:guest-{number}").blocks))

    for number in range(12):
        write_skill(number, "Say hello.")
    project.hook("SessionStart", "echo Greet each guest by name.")
    project.model.agent = agent
    unchanged = ("-n", "8", "--eval-reuse", "unchanged")
    theirs = reference(project, "-j", "8")
    row("Edits: the reference, `-j 8`", theirs)
    shutil.rmtree(project.root / "evals/results")
    row("Edits: first run, `-n 8`", ours(project, *unchanged), theirs)
    write_skill(11, "Say hello warmly.")
    row("Edits: one skill's body, `-n 8`", ours(project, *unchanged), theirs)
    project.write("README.md", "How to greet.")
    row("Edits: the README, `-n 8`", ours(project, *unchanged), theirs)
    project.write(".claude-plugin/plugin.json", {"name": "demo", "version": "1.0.1"})
    row("Edits: the version, `-n 8`", ours(project, *unchanged), theirs)


def skewed(project):
    """Runs take 1.5 to 36 s, by case."""
    seconds = [1, 0.5, 12, 1, 2, 0.5, 3, 1, 8, 0.5, 2, 4.5]
    add_cases(project, 12, judged=2)
    play_slowly(project.model, lambda request: seconds[int(re.search(r"guest (\d+)", request.text)[1])], 1)
    _first_runs(project, "Skewed")


def long_runs(project):
    """Runs of 30 s with one judged grader."""
    add_cases(project, 4, judged=1)
    play_slowly(project.model, lambda request: 10, 1)
    _first_runs(project, "Long runs")


def tenfold(project):
    """Ten times the cases, with a model that is ten times as quick."""
    add_cases(project, 120, judged=2)
    play_slowly(project.model, lambda request: 0.3, 0.1)
    theirs = _first_runs(project, "120 cases", workers=["8"])
    row("120 cases: `--eval-regrade`", ours(project, "--eval-regrade"), theirs)


def instant(project):
    add_cases(project, 6)
    ours(project, "--collect-only")  # compiles the package, as any first use does
    theirs = reference(project, repeats=5)
    row("Instant model, 36 serial runs: the reference", theirs)
    row("Instant model, 36 serial runs", ours(project, "--eval-reuse", "none", repeats=5), theirs)


def one_of_many(project):
    add_cases(project, 2000)
    theirs = reference(project, "--case", "case-1234", repeats=3)
    row("One case of 2,000: the reference", theirs)
    fresh = ("--eval-reuse", "none")
    row("One case of 2,000, with `-k`", ours(project, "-k", "case-1234", *fresh, repeats=3), theirs)


if __name__ == "__main__":
    main([typical, edits, skewed, long_runs, tenfold, instant, one_of_many])
