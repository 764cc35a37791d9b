"""Makes a run and replays it in this process, which costs far less than a session."""

import contextlib
from dataclasses import replace

from harness import CLAUDE

from pytest_plugin_eval.agent.replay.playback import ReplayedModel
from pytest_plugin_eval.agent.replay.sight import Replay
from pytest_plugin_eval.agent.replay.taping import TapedModel
from pytest_plugin_eval.agent.runner import Runner
from pytest_plugin_eval.engine.plan import Planner
from pytest_plugin_eval.host.binary import find_claude
from pytest_plugin_eval.model.arm import Arm
from pytest_plugin_eval.settings import Settings
from pytest_plugin_eval.suite.discovery import Discovery
from pytest_plugin_eval.suite.loading import entries_in


class Stage:
    """Call `record` for a case. After that, `difference` replays it with the plugin as it then is."""

    def __init__(self, project, runner):
        self._project = project
        self._runner = runner

    def record(self, name, *allow_tools):
        """Make the case's run and its first replay. Returns why it cannot be replayed, or None."""
        settings = Settings(allow_tools=allow_tools, scaffold=True)
        file = self._project.root / "evals" / name / "prompt.md"
        [entry] = entries_in(file, Discovery(settings, self._project.root).suite_at(file))
        self._planner = Planner(settings)
        self._plan = self._planner.ungraded(name, entry.load())
        taped, self.live = self._play(TapedModel)
        self.tape = taped.tape(self.live)
        self.first = self._replay()
        return self.first.unlike_live(self.live, taped.names)

    def _replay(self):
        return Replay(*self._play(lambda job, folder: ReplayedModel(self.tape, job, folder)))

    def difference(self):
        self.last = self._replay()
        return self.last.first_difference(self.first.sight)

    def tasks_ended(self):
        """How many reports of ended tasks the run that is going on has queued."""
        transcripts = self._runner.folder.config.glob("projects/*/*.jsonl")
        return sum(file.read_bytes().count(b"<task-id>") for file in transcripts)

    def _play(self, make_source):
        job = self._planner.job(self._plan, Arm.WITH, self._runner.supervisor.folder)
        prepared = self._runner.prepare(job)
        source = make_source(job, self._runner.folder)
        attempt = self._runner.play(lambda: replace(prepared, job=replace(job, source=source)))
        return source, attempt.run


@contextlib.contextmanager
def staged(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    with contextlib.closing(Runner(find_claude(str(CLAUDE)))) as runner:
        yield Stage(project, runner)
