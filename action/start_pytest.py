"""Starts pytest for action.yml, so that its free check and its run get the same options.

The action's inputs arrive as `INPUT_*` variables. The step's own arguments are this script's.
"""

import os
import shlex
import signal
import subprocess
import sys

USAGE_ERROR = 4
OPTION_OF_INPUT = {
    "INPUT_MODEL": "--eval-model",
    "INPUT_JUDGE_MODEL": "--eval-judge-model",
    "INPUT_MAX_COST_USD": "--eval-max-cost-usd",
}


def recipe() -> list[str]:
    """The options that the action gives every suite."""
    # A threshold on three runs fails too many unchanged cases. The regression gate decides instead.
    options = ["--eval-trust-plugin", "--eval-threshold=0"]
    for variable, option in OPTION_OF_INPUT.items():
        if os.environ[variable]:
            options.append(f"{option}={os.environ[variable]}")

    base_branch = os.environ.get("GITHUB_BASE_REF")  # only a pull request has one
    if base_branch:
        options += ["--eval-fail-on-regression", f"--eval-against=origin/{base_branch}"]

    # A job that is run again resumes. That takes runs of any age, so not from the results of another job.
    restored_attempt = os.environ["RESTORED_KEY"].rpartition("/")[2]
    if restored_attempt.startswith(f"{os.environ['GITHUB_RUN_ID']}-"):
        options.append("--eval-reuse=all")
    else:
        options.append("--eval-reuse=unchanged")
    return options


def run_pytest(arguments: list[str]) -> int:
    """Run pytest, and return its exit code."""
    with subprocess.Popen(["pytest", *arguments]) as process:
        # When a job is cancelled, only this process is told. pytest has finished runs to save.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _frame: process.send_signal(received))
        return process.wait()


def main() -> int:
    try:
        extra = shlex.split(os.environ["INPUT_ARGS"])
    except ValueError as error:
        print(f"The action's input `args` cannot be split as a shell would: {error}.", file=sys.stderr)
        return USAGE_ERROR
    return run_pytest([os.environ["INPUT_PATH"], *recipe(), *sys.argv[1:], *extra])


if __name__ == "__main__":
    exit_code = main()
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"exit-code={exit_code}\n")
    sys.exit(exit_code)
