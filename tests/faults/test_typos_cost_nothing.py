"""One `--collect-only` finds every mistake, with no key and no model call."""

import re

from harness import regex, tool_used

GRADER = "graders/x.md"
# Case: (its grader, severity, line, part of the advice)
IN_GRADERS = {
    "flag": (regex("(?i)hello"), "error", 3, "flags: i"),
    "group": (regex("(?P<h>hello)"), "error", 3, "(?<h>"),
    "lower": (tool_used("skill"), "error", 3, "'Skill'"),
    "short": (tool_used("Skil"), "error", 3, "'Skill'"),
    "server": (tool_used("mcp__tracker__x"), "error", 3, "'mcp__plugin_demo_tracker__x'"),
    "never": (tool_used("Read", max=0), "error", 4, "min: 0"),
    "absent": (
        {"type": "baseline", "baseline_file": "gone.jsonl", "criteria": "x"},
        "error",
        3,
        "gone.jsonl",
    ),
    "ungranted": (tool_used("Bash"), "error", 2, "--eval-allow-tools Bash"),
    "certain": (tool_used("Read", min=0), "error", 2, "cannot fail"),
    "stranger": (tool_used("Skill", input_match="farewell"), "warning", 4, "demo:greet"),
}
ELSEWHERE = [
    ("error", "misnamed/promt.md", "prompt.md"),
    ("error", "extension/graders/x.yaml", ".md"),
    ("error", "bare/graders/x.md:1", "---"),
    ("error", "scaffold/case.yaml:3", "--eval-scaffold"),
    ("error", "idle_key/case.yaml:2", "execution"),
    ("error", "comment/graders/x.md:3", "quote"),
    ("warning", r"command/graders/x.md:\d", "/command"),
    ("warning", r"idle/\S+", "does nothing"),
]


def test_every_mistake_is_reported_at_once(project, model):
    project.env["ANTHROPIC_API_KEY"] = None
    project.write(".mcp.json", {"mcpServers": {"tracker": {"command": "true"}}})
    project.write("evals/mocks/tracker/x.md", "done")
    for name, (grader, *_) in IN_GRADERS.items():
        project.case(name, graders={"greets": regex("hello"), "x": grader})
    for name in ("misnamed", "extension", "bare", "scaffold", "idle_key", "comment", "sound"):
        project.case(name)
    (project.root / "evals/misnamed/prompt.md").rename(project.root / "evals/misnamed/promt.md")
    project.write("evals/extension/graders/x.yaml", "type: regex\npattern: a\n")
    project.write(f"evals/bare/{GRADER}", "It is polite.\n")
    header = 'schema_version: "1.1"\n'
    project.write(
        "evals/scaffold/case.yaml", header + "context:\n  scaffold_script: setup.sh\nname: scaffold\n"
    )
    project.write("evals/scaffold/setup.sh", "true\n")
    project.write("evals/idle_key/case.yaml", header + "max_turns: 3\nname: idle_key\n")
    project.write(f"evals/comment/{GRADER}", "---\ntype: regex\npattern: Fixed #123\n---\n")
    project.case("command", "/demo:greet Ann", graders={"greets": regex("hello"), "x": tool_used("Skill")})
    project.case("idle", graders={"x": regex("rude", match="not_contains")})
    project.write("evals/sound/graders/README.md", "About these graders.\n")

    outcome = project.pytest("evals", "--collect-only", "-q", trust=False).expect(1)

    in_graders = [
        (kind, f"{name}/{GRADER}:{line}", advice) for name, (_, kind, line, advice) in IN_GRADERS.items()
    ]
    unreported = [
        place
        for kind, place, advice in [*in_graders, *ELSEWHERE]
        if not re.search(rf"^{kind}: evals/{place}\b.*{re.escape(advice)}", outcome.stdout, re.MULTILINE)
    ]
    assert not unreported, outcome.stdout
    assert ": evals/sound" not in outcome.stdout
    assert not model.everything_seen
