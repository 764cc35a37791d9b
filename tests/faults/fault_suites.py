"""What the fault tests share."""

import contextlib
import html
import json
import re
import uuid
from xml.etree import ElementTree

import psutil
from harness import has_plugin, regex

from pytest_plugin_eval.scripted.api import Failure

NEGATIVE = {"polite": regex("stupid", match="not_contains")}
RESET = Failure(status=None)
RATE_LIMITED = Failure(status=429, type="rate_limit_error", message="slow down")
OVERLOADED = Failure(status=529, type="overloaded_error", message="Overloaded")
BAD_KEY = Failure(status=401, type="authentication_error", message="invalid x-api-key")
NO_CREDIT = Failure(status=400, type="invalid_request_error", message="Your credit balance is too low")
USAGE_LIMIT = Failure(
    status=400, type="invalid_request_error", message="You have reached your specified API usage limits."
)
UNKNOWN_MODEL = Failure(status=404, type="not_found_error", message="model: no such model")
HAIKU = ("--eval-model", "claude-haiku-4-5")  # a scripted turn costs $0.0015
REPORTS = ("--junitxml=junit.xml", "--html=pytest.html")


def case_of(request):
    """The name of a case that `add` made."""
    return re.search(r"Case ([\w-]+)\.", request.text)[1]


def add(project, name, **settings):
    project.case(name, f"Case {name}.", **settings)


def by_case(**replies):
    """A reply for each case, or a pair of them for its two arms. Any other case gets `hello`."""

    def respond(request):
        reply = replies.get(case_of(request), "hello")
        reply = reply[not has_plugin(request)] if isinstance(reply, tuple) else reply
        return reply(request) if callable(reply) else reply

    return respond


def in_turn(*replies):
    """One reply a request; the last one repeats."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def only_run(outcome, name=None, arm="with"):
    [run] = outcome.case(name)["arms"][arm]
    return run


def all_runs(outcome):
    return [run for case in outcome.json["cases"] for runs in case["arms"].values() for run in runs]


def stored_endings(project):
    return sorted(json.loads(path.read_text())["ending"] for path in project.root.rglob("run.json"))


def junit_entries(project):
    cases = ElementTree.parse(project.root / "junit.xml").iter("testcase")
    kinds = ("error", "failure", "skipped")
    return sorted(
        (case.get("name", ""), next((part.tag for part in case if part.tag in kinds), "passed"))
        for case in cases
    )


def html_entries(project):
    blob = re.search(r'data-jsonblob="([^"]*)"', (project.root / "pytest.html").read_text())[1]
    tests = json.loads(html.unescape(blob))["tests"]
    return sorted((name.split("::")[1], each["result"]) for name, rows in tests.items() for each in rows)


class Sleepers:
    """Shell commands that leave processes behind, known by a length of sleep that nobody else uses."""

    def __init__(self):
        self._seconds = f"200.{uuid.uuid4().int % 10**12}"
        self.foreground = f"sleep {self._seconds}"
        self.background = f"{self.foreground} >/dev/null 2>&1 & setsid {self.foreground} >/dev/null 2>&1 &"

    def alive(self):
        return [
            each for each in psutil.process_iter(["cmdline"]) if self._seconds in (each.info["cmdline"] or ())
        ]


def still_running(processes):
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
