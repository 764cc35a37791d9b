"""The plain functions that all output passes through."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.host.redaction import MARK, Redactor, Restorer, redact, redact_message
from pytest_plugin_eval.reading.validation import validate

SECRET = "Tr0ub/4d+or&3 x!'z<dummy"


def test_redaction_follows_the_secrets_as_they_change(monkeypatch):
    first, second = "first-secret-value", "second-secret-value"
    monkeypatch.setenv("EVAL_API_KEY", first)
    assert redact({"said": [first, second]}) == {"said": ["[REDACTED:EVAL_API_KEY]", second]}

    monkeypatch.setenv("EVAL_API_KEY", second)
    assert redact(f"{first} {second}") == f"{first} [REDACTED:EVAL_API_KEY]"


def test_only_a_message_loses_the_pieces_of_a_secret(monkeypatch):
    monkeypatch.setenv("EVAL_API_KEY", "abcdefghijklmnopqrstuvwxyz")

    assert redact("abcdefghijklmn...") == "abcdefghijklmn..."
    assert redact_message("abcdefghijklmn...") == f"{MARK}..."


@pytest.mark.parametrize(
    "form",
    [
        quote(SECRET),
        quote_plus(SECRET),
        quote(SECRET, safe="!'()*"),
        "Tr0ub%2f4d%2bor%263%20x%21%27z%3cdummy",
        SECRET.replace("/", r"\/"),
        r"Tr0ub/4d+or\u00263 x!'z\u003cdummy",
        r"Tr0ub/4d\u002Bor\u00263 x!\u0027z\u003Cdummy",
        html.escape(SECRET),
        quote(quote(SECRET, safe="")),
        SECRET.encode().hex(),
        SECRET.encode().hex().upper(),
        "Tr0ub/4d+or&amp;3 x!&#39;z&lt;dummy",
    ],
)
def test_an_escaped_secret_is_taken_out_of_a_reply_and_a_trace_and_put_back(monkeypatch, form):
    monkeypatch.setenv("EVAL_CREDS", SECRET)
    text = f"{form} {json.dumps(form)}"
    redactor = Redactor()

    stored = redactor.text(text)

    assert "dummy" not in stored
    assert form not in stored
    assert redactor.data(text.encode()) == stored.encode()
    assert Restorer(sorted(redactor.taken_out)).text(stored) == text


def test_the_names_in_stored_runs_keep_their_meaning():
    redactor = Redactor({"EVAL_KEY": 'ab/cd"efgh'})

    assert redactor.text(r"ab%2Fcd%22efgh ab/cd\"efgh") == "[REDACTED:EVAL_KEY.url] [REDACTED:EVAL_KEY.1]"


@pytest.mark.parametrize(
    "env", ["EVAL_TOKEN=12345678", {"EVAL_TOKEN=12345678": None}, {"EVAL_TOKEN": 12345678}, {"A", "12345678"}]
)
def test_an_error_in_env_quotes_no_value(tmp_path, env):
    with pytest.raises(LoadError, match=r"'env.* must be") as raised:
        validate(
            dict[str, dict[str, str]], {"env": env}, lambda text, *_: Problem(path=tmp_path, message=text)
        )

    assert "12345678" not in str(raised.value)
