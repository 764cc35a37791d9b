"""Counts the runs that outlast each commit of a plugin.

    python benchmarks/replay_history.py REPOSITORY [COMMITS [CASES]]

The plugin is at the repository's root. ITS HOOKS ARE RUN, so read them first. Each case has one run, in which
a scripted model calls one skill and reads the first Markdown file beside it. The skills are picked at even
steps by name.
"""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from bench import sealed_project
from harness import play

from pytest_plugin_eval import call


def git(repository, *arguments):
    return subprocess.run(["git", "-C", repository, *arguments], check=True, capture_output=True).stdout


def check_out(repository, commit, root):
    """Put the commit's files in place of all but the suite."""
    for entry in root.iterdir():
        if entry.is_symlink() or entry.is_file():
            entry.unlink()
        elif entry.name != "evals":
            shutil.rmtree(entry)
    archive = git(repository, "archive", commit)
    subprocess.run(["tar", "-x", "-C", root, "--exclude=evals"], input=archive, check=True)


def user_of_skills(root):
    def agent(request):
        skill = re.search(r"Use the skill <(.+?)>", request.opening)[1]
        beside = sorted(set((root / "skills" / skill).glob("*.md")) - {root / "skills" / skill / "SKILL.md"})
        reads = [call("Read", file_path=file) for file in beside[:1]]
        return play(request, call("Skill", skill=skill), *reads, "hello")

    return agent


def main(repository, commit_count="50", case_count="4"):
    listed = git(repository, "log", "--first-parent", f"--max-count={int(commit_count) + 1}", "--format=%h")
    first, *commits = reversed(listed.decode().split())
    with sealed_project() as project:
        check_out(repository, first, project.root)
        skills = sorted(file.parent.name for file in project.root.glob("skills/*/SKILL.md"))
        count = min(int(case_count), len(skills))
        chosen = [skills[number * len(skills) // count] for number in range(count)]
        for skill in chosen:
            project.case(skill, f"Use the skill <{skill}>.", allowed_tools=["Skill", "Read"])
        project.model.agent = user_of_skills(project.root)
        project.one_arm("--eval-reuse", "unchanged").expect(0)
        print(f"Cases: {', '.join(chosen)}")
        commits_by_paid = Counter()
        for commit in commits:
            check_out(repository, commit, project.root)
            project.model.forget()
            outcome = project.one_arm("--eval-reuse", "unchanged").expect(0)
            commits_by_paid[len(project.model.runs)] += 1
            print(commit, f"{len(project.model.runs)} paid", flush=True)
            for reason in re.findall(r"\S+ runs again: .*", outcome.output):
                print(f"    {reason}")
    paid = sum(runs * times for runs, times in commits_by_paid.items())
    print(f"{paid} of {count * len(commits)} runs were paid for again.")
    for runs, times in sorted(commits_by_paid.items()):
        print(f"{times} commits needed {runs} of {count} runs.")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
