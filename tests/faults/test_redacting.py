"""The plain functions that all output passes through."""

from pytest_plugin_eval.host.redaction import MARK, redact, redact_message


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
