"""Where a run's replies come from: the live API, or a script. `replay/` has two more sources."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pytest_plugin_eval.agent.conversation.played_user import AskUser
from pytest_plugin_eval.host import environment
from pytest_plugin_eval.host.credentials import Credentials
from pytest_plugin_eval.host.run_folder import RunFolder
from pytest_plugin_eval.model.trace import Event
from pytest_plugin_eval.scripted.api import ScriptedApi
from pytest_plugin_eval.scripted.script import Script

# Answers an agent mock: (system prompt, call, tool) to (text, cost).
AskMock = Callable[[str, str, str], tuple[str, float]]


@dataclass(frozen=True, kw_only=True)
class Connection:
    """What one run's Claude Code needs in order to reach its model."""

    env: Mapping[str, str]  # the inherited environment, with the endpoint and the sign-in
    settings: Mapping[str, Any] = field(default_factory=dict)
    private: tuple[Path, ...] = ()  # files of the sign-in, to hide from the agent
    listener: Callable[[Event], None] | None = None  # is given each event of the run


class ModelSource(Protocol):
    """Answers the requests of a run. It holds no state, so one source can serve many runs."""

    @property
    def uses_credentials(self) -> bool:
        """Whether requests go to the user's own endpoint, signed in as the user."""

    @property
    def is_scripted(self) -> bool:
        """Whether the replies are made up, so that the run says nothing about a model."""

    @property
    def fixed_replies(self) -> object:
        """For the fingerprint: whatever settles the replies before the run. None if nothing does."""

    def connect(
        self, env: Mapping[str, str], folder: RunFolder, credentials: Credentials | None
    ) -> contextlib.AbstractContextManager[Connection]:
        """Make the model reachable for one run, until the context ends."""

    def mock_answerer(self, ask_model: AskMock) -> AskMock:
        """Choose what answers the run's agent mocks. `ask_model` makes a paid call."""

    def user_player(self, ask_model: AskUser) -> AskUser:
        """Choose what plays the case's `user`. `ask_model` makes a paid call."""


@dataclass(frozen=True)
class LiveModel:
    """The model behind the user's endpoint. Its runs are paid for."""

    uses_credentials = True
    is_scripted = False
    fixed_replies = None

    @contextlib.contextmanager
    def connect(
        self, env: Mapping[str, str], folder: RunFolder, credentials: Credentials | None
    ) -> Iterator[Connection]:
        if credentials is None:
            yield Connection(env=env)
        else:
            signed_in = {**env, **credentials.open_to(folder)}
            yield Connection(env=signed_in, settings=credentials.settings, private=credentials.private)

    def mock_answerer(self, ask_model: AskMock) -> AskMock:
        return ask_model

    def user_player(self, ask_model: AskUser) -> AskUser:
        return ask_model


@dataclass(frozen=True)
class ScriptedModel:
    """A script, served on loopback. Its runs are free, and never get the user's credentials."""

    script: Script

    uses_credentials = False
    is_scripted = True

    @property
    def fixed_replies(self) -> object:
        return self.script.performance

    @contextlib.contextmanager
    def connect(
        self, env: Mapping[str, str], folder: RunFolder, credentials: Credentials | None
    ) -> Iterator[Connection]:
        with ScriptedApi(self.script.player()) as api:
            yield Connection(env=environment.for_scripted_model(env, api.url))

    def mock_answerer(self, ask_model: AskMock) -> AskMock:
        return self.script.answer_mock

    def user_player(self, ask_model: AskUser) -> AskUser:
        return lambda request: self.script.play_user(request.number)


def source_for(script: Script | None) -> ModelSource:
    """The script if there is one, and otherwise the live model."""
    if script is None:
        return LiveModel()
    return ScriptedModel(script)
