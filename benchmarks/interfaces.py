"""Times what the reference has no counterpart for: python benchmarks/interfaces.py [SCENARIO ...]

Most scenarios run small and at ten times the size. "Our CPU" is that of pytest's process alone.
"""

import contextlib
import itertools
import shutil
import statistics
import sys
import time
from pathlib import Path

import psutil
from bench import add_cases, main, ours, timed
from harness import llm, regex, tool_used

from pytest_plugin_eval import call
from pytest_plugin_eval.plugin.resurvey import SETTLING_SECONDS

ONE_ARM = ("--eval-ablation", "none")
_PYTEST_THAT_TELLS_ITS_CPU = """
import sys, time, pytest
code = pytest.main()
print(time.process_time(), file=sys.stderr)
sys.exit(code)
"""
_CONFTEST_THAT_NOTES_CPU = """
import time
def pytest_eval_prepare_workspace():
    with open({clock!r}, "a") as file:
        print(time.process_time(), file=file)
"""


def measure(project, *arguments):
    """The seconds that pytest takes, and those of its own CPU. No stored run is used but in a regrade."""
    options = ["--eval-trust-plugin", *arguments]
    if "--eval-regrade" not in arguments:
        options += ["--eval-reuse", "none"]
    started = time.perf_counter()
    process = project.start(sys.executable, "-c", _PYTEST_THAT_TELLS_ITS_CPU, *options)
    stdout, stderr = process.communicate(timeout=600)
    seconds = time.perf_counter() - started
    assert process.returncode == 0, stdout + stderr
    return seconds, float(stderr.split()[-1])


def show(label, *measurements):
    times = ", ".join(f"{seconds:.1f} s" for seconds, _ in measurements)
    cpu = ", ".join(f"{cpu:.1f} s" for _, cpu in measurements)
    print(f"| {label} | {times} | {cpu} |", flush=True)


def at_two_sizes(project, label, small, build, *arguments):
    """Call `build` with each size, and then run `evals`. Arguments that it returns are added."""
    measurements = []
    for size in (small, 10 * small):
        more = build(size) or ()
        measurements.append(measure(project, *(arguments or ["evals"]), *more))
    show(label.format(f"{small:,} and {10 * small:,}"), *measurements)


def add_skills(project, count):
    for number in range(count):
        fields = {"name": f"guest-{number}", "description": f"Greets visitor {number}"}
        project.markdown(f"skills/guest-{number}/SKILL.md", fields, "Say hello.")


def add_files(project, folder, count):
    for number in range(count):
        project.write(f"{folder}/{number // 100}/{number}.md", f"Text {number}.")


def unrelated_run(project):
    """With and without our plugin, in turns: where there is no plugin, and beside a suite."""
    (app := project.root.parent / "app").mkdir()
    add_cases(project, 12)
    for label, folder in (
        ("an unrelated pytest run", app),
        ("a bare `pytest` beside `evals/`", project.root),
    ):
        (folder / "test_it.py").write_text("def test_it(): pass\n")
        seconds = {(): [], ("-p", "no:plugin_eval"): []}
        for _ in range(15):
            for flags, times in seconds.items():
                started = time.perf_counter()
                process = project.start(sys.executable, "-m", "pytest", *flags, cwd=folder)
                output = process.communicate()
                times.append(time.perf_counter() - started)
                assert process.returncode == 0, output
        with_us, without = map(statistics.median, seconds.values())
        print(f"| Added to {label} (median of 15) | {(with_us - without) * 1000:.0f} ms | |", flush=True)


def collection(project):
    def build(cases):
        add_cases(project, cases, judged=2)

    at_two_sizes(project, "`--collect-only`, {} cases", 100, build, "evals", "--collect-only")


def python_cases(project):
    def build(runs):
        project.write(
            "evals/test_rows.py",
            f"import pytest\n@pytest.mark.parametrize('guest', range({runs // 6}))\n"
            "@pytest.mark.eval_case(prompt='Greet guest {guest}.')\n"
            "def test_greets(run, guest):\n    assert 'hello' in run.last_message\n",
        )

    at_two_sizes(project, "Python cases, {} serial runs", 6, build)


def fixture(project):
    def build(tests):
        project.write(
            "tests/test_scripted.py",
            "import pytest\nfrom pytest_plugin_eval import say\n"
            f"@pytest.mark.parametrize('n', range({tests}))\n"
            "def test_it(plugin_eval, n):\n    assert plugin_eval.run('Hi', script=[say('hi')]).turns\n",
        )

    at_two_sizes(project, "{} scripted `plugin_eval` tests", 2, build, "tests")


def mocks(project):
    def build(runs):
        add_cases(project, runs // 2, runs=1)

    project.write("evals/mocks/shop/get.md", "Item {{input.id}}")
    project.model.agent = [call("mcp__shop__get", id=1), "hello"]
    at_two_sizes(project, "{} serial runs with a mocked call each", 2, build)


def routing(project):
    def build(runs):
        project.write("evals/routing.yaml", {"greet": [f"Greet guest {n}." for n in range(runs // 3)]})

    project.model.agent = call("Skill", skill="demo:greet")
    at_two_sizes(project, "{} serial routing runs", 3, build)


def conversations(project):
    def build(replies):
        said = [f"Greet guest {number}." for number in range(replies)]
        project.case("talk", replies=said, runs=2)

    at_two_sizes(project, "4 conversations of {} set replies", 2, build)


def agents(project):
    def build(subagents):
        delegate = call(
            "Agent",
            subagent_type="demo:greeter",
            description="Greet",
            prompt="Greet a guest.",
            run_in_background=False,
        )

        def agent(request):
            if "Greet everybody" in request.text and request.replies_so_far < subagents:
                return delegate
            return "hello"

        project.model.agent = agent
        graders = {"delegates": tool_used("Agent", min=subagents)}
        project.case(
            "team", "Greet everybody.", graders=graders, allowed_tools=["Agent"], max_turns=50, runs=2
        )

    project.markdown("agents/greeter.md", {"name": "greeter", "description": "Greets"}, "Say hello.")
    at_two_sizes(project, "2 runs that each call {} subagents", 2, build, "evals", *ONE_ARM)


def projects(project):
    def build(rules):
        add_files(project, ".claude/rules", rules)
        project.git("add", "CLAUDE.md", ".claude")
        project.git("commit", "-m", "Add rules")

    shutil.rmtree(project.root / ".claude-plugin")
    shutil.rmtree(project.root / "skills")
    project.write("CLAUDE.md", "Greet each guest.")
    project.git("init")
    add_cases(project, 1)
    at_two_sizes(project, "6 runs of a project with {} rules", 30, build)


def programs(project):
    def build(calls):
        command = f"for n in $(seq {calls}); do gh pr view $n; done"
        project.model.agent = [call("Bash", command=command), "hello"]
        graders = {"views": regex(f"gh pr view {calls}", target="mock_calls")}
        project.case("views", graders=graders, allowed_tools=["Bash"], runs=2)

    project.write("evals/mocks/_bin/gh.yaml", [{"args": "pr view *", "stdout": "open"}])
    label = "2 runs that each call a mocked program {} times"
    at_two_sizes(project, label, 10, build, "evals", "--eval-allow-tools=Bash", *ONE_ARM)


def defaults(project):
    def build(cases):
        add_cases(project, cases)

    add_files(project, "evals/shop", 100)
    polite = {"name": "polite", **regex("sorry", match="not_contains")}
    project.write("evals/defaults.yaml", {"tags": ["shop"], "workspace": "shop", "graders": [polite]})
    label = "`--collect-only`, {} cases with `defaults.yaml` and a workspace"
    at_two_sizes(project, label, 100, build, "evals", "--collect-only")


def workspace(project):
    def build(files):
        add_files(project, "evals/shop", files)

    add_cases(project, 1, workspace="../shop")
    at_two_sizes(project, "6 runs in a workspace of {} files", 200, build)


def examples(project):
    def build(count):
        passing = [f"hello {number}" for number in range(count // 2)]
        failing = [f"bye {number}" for number in range(count // 2)]
        project.write("evals/case/examples.yaml", {"greets": {"pass": passing, "fail": failing}})

    project.case("case")
    at_two_sizes(project, "{} examples of a grader", 100, build, "evals", "-m", "grader_example")


def coverage(project):
    def build(skills):
        add_skills(project, skills)

    add_cases(project, 1)
    at_two_sizes(project, "6 runs, with the coverage of {} skills", 30, build)


def models(project):
    def build(count):
        return [f"--eval-model=claude-model-{number}" for number in range(count)]

    project.case("case")
    at_two_sizes(project, "{} models side by side, 1 run each", 2, build, "evals", *ONE_ARM)


def all_suites(project):
    def build(plugins):
        for number in range(plugins):
            folder = f"plugins/p{number}"
            project.write(f"{folder}/.claude-plugin/plugin.json", {"name": f"p{number}"})
            shutil.copytree(project.root / "skills", project.root / folder / "skills", dirs_exist_ok=True)
            project.markdown(f"{folder}/evals/case/prompt.md", {"runs": 1}, "Greet me.")
            project.markdown(f"{folder}/evals/case/graders/greets.md", regex("hello"))

    shutil.rmtree(project.root / ".claude-plugin")
    at_two_sizes(project, "`--eval-all` over {} plugins, 1 run each", 2, build, "--eval-all", *ONE_ARM)


def earlier_results(project):
    """Also `compare`, on two of them and on all."""
    add_cases(project, 12)
    ours(project, "-n", "2")
    first = min((project.root / "evals/results").glob("2*"))
    copies = []

    def build(results):
        for number in range(len(copies), results):
            copies.append(shutil.copytree(first, first.with_name(f"2020-{number:03}")))
            index = copies[-1] / "stored-runs.jsonl"
            index.write_text(index.read_text().replace('"id": "', f'"id": "{number}-'))

    label = "`--eval-regrade` of 72 runs, with {} earlier results"
    at_two_sizes(project, label, 20, build, "evals", "--eval-regrade")
    show(
        "`--collect-only` of 12 cases, with 200 earlier results", measure(project, "evals", "--collect-only")
    )
    times = []
    for results in (2, 20, 200):
        command = (Path(sys.executable).with_name("plugin-eval"), "compare", *copies[:results])
        times.append(f"{timed(project, lambda command=command: project.start(*command)).seconds:.1f} s")
    print(
        f"| `plugin-eval compare` of 2, 20 and 200 results of 12 cases | {', '.join(times)} | |", flush=True
    )


def large_plugin(project):
    """The CPU that 20,000 files add to each with-run, once a process has read them all."""

    def cpu_of_a_run():
        clock.write_text("")
        measure(project, "evals", *ONE_ARM)
        times = map(float, clock.read_text().split())
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))

    # Timed within one session, since the first look at the plugin varies by more than a run costs.
    clock = project.root.parent / "clock.txt"
    project.write("evals/conftest.py", _CONFTEST_THAT_NOTES_CPU.format(clock=str(clock)))
    add_cases(project, 1, runs=11, allowed_tools=["Read"])
    of_a_small_plugin = cpu_of_a_run()
    add_files(project, "skills/greet/references", 20_000)
    time.sleep(SETTLING_SECONDS)
    print(
        f"| Added to each with-run by 20,000 files | | {cpu_of_a_run() - of_a_small_plugin:.2f} s |",
        flush=True,
    )


def memory(project):
    """Peak resident memory of the Python processes, as replies grow. A worker's includes its supervisor."""
    project.case("case", graders={"greets": regex("hello"), "tone": llm()}, runs=12)
    for size in (2_000, 2_000_000):
        project.model.agent = "hello " * (size // 6)
        process = project.start_pytest("evals", "-n", "2", "--eval-reuse", "none", "-qq")
        controller, worker = _peaks(process)
        project.finish(process).expect(0)
        peaks = f"controller {controller} MB, worker {worker} MB"
        print(f"| Memory, 24 replies of {size // 1000:,} kB | {peaks} | |", flush=True)


def _peaks(process):
    controller = worker = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            main_process = psutil.Process(process.pid)
            controller = max(controller, main_process.memory_info().rss)
            for child in main_process.children():
                supervisors = [
                    each for each in child.children() if "supervisor_process.py" in " ".join(each.cmdline())
                ]
                if supervisors:  # other children are Claude Code, or about to become it
                    worker = max(worker, sum(each.memory_info().rss for each in (child, *supervisors)))
        time.sleep(0.02)
    return controller // 10**6, worker // 10**6


if __name__ == "__main__":
    main(
        [
            *(unrelated_run, collection, python_cases, fixture, mocks, routing, conversations, agents),
            *(projects, programs, defaults, workspace, examples, coverage, models, all_suites),
            *(earlier_results, large_plugin, memory),
        ],
        columns=("Time", "Our CPU"),
    )
