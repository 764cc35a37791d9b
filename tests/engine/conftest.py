import pytest
from engine_parts import Session


@pytest.fixture
def new_session(tmp_path):
    """Makes sessions that share one folder of results."""
    sessions = []

    def make(**settings):
        sessions.append(Session(tmp_path, **settings))
        return sessions[-1]

    yield make
    for session in sessions:
        session.archive.close()
