"""Two requests have one digest exactly when they show the model the same."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_plugin_eval.agent.inputs.request_digest import date_told, request_digest
from pytest_plugin_eval.scripted.api import Request


def request(folder="/tmp/a_1/run", day="2027-01-02", prompt="Hi.", order="ab", headers=(), **fields):
    dashed = folder.replace("/", "-").replace("_", "-")
    system = [
        {"type": "text", "text": f"x-anthropic-billing-header: cc_version={day}"},
        {"type": "text", "text": f"In {folder}/home, notes in {dashed}. Today's date is {day}."},
    ]
    results = [{"type": "tool_result", "tool_use_id": each, "content": each} for each in order]
    results[-1]["cache_control"] = {"type": "ephemeral"}
    messages = [{"role": "user", "content": prompt}, {"role": "user", "content": results}]
    body = {"model": "one", "system": system, "messages": messages, "metadata": {"user_id": folder}, **fields}
    return Request(body=body, headers={"x-claude-code-session-id": folder, "x-api-key": day, **dict(headers)})


def digest(folder="/tmp/a_1/run", **changes):
    return request_digest(request(folder, **changes), Path(folder))


def test_the_folder_date_ids_and_order_of_parallel_results_are_masked():
    assert digest("/var/b_2/run", day="2028-03-04", order="ba") == digest()
    assert date_told(request(day="2028-03-04")) == "2028-03-04"


def test_the_model_its_settings_headers_and_other_dates_count():
    digests = [
        digest(),
        digest(model="two"),
        digest(output_config={"effort": "low"}),
        digest(headers={"x-route": "large"}),
        digest(prompt="Due 2027-01-02."),
        digest(prompt="Due 2027-01-03."),
    ]
    assert len(set(digests)) == len(digests)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text(), st.text())
def test_any_two_prompts_are_told_apart(one, other):
    assert (digest(prompt=one) == digest(prompt=other)) == (one == other)
