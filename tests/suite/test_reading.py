import contextlib
import json
import math
import os
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from suite_files import failure, fenced

from pytest_plugin_eval.errors import LoadError
from pytest_plugin_eval.grading.registry import written_grader
from pytest_plugin_eval.reading import core_yaml
from pytest_plugin_eval.reading.documents import read_json, read_markdown, read_text, read_yaml

seeded = settings(
    derandomize=True, database=None, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def file(tmp_path):
    def holding(content):
        (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "f"

    return holding


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((word, word) for word in ["no", "on", "yes", "y", "2024-01-02", "1_0", "1:30", "=", "<<"]),
        ("True", True),
        ("010", 10),
        ("0o10", 8),
        ("0x10", 16),
        ("1e1", 10),
        ("2.0", 2),
        ("-.5", -0.5),
        (".inf", math.inf),
        ("9" * 5000, math.inf),
        ("~", None),
        ("!!str 12", "12"),
        ("{1: a, null: b}", {"1": "a", "null": "b"}),
        ("[&x {b: 1}, {<<: *x, c: 2}]", [{"b": 1}, {"b": 1, "c": 2}]),
        ("1\na: 2", 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_yaml_has_the_core_schema(file, written, value):
    assert repr(read_yaml(file(f"a: {written}")).data["a"]) == repr(value)


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("x: 1\na: b: c", 2, "single quotes"),
        ('x: 1\na: "\\s"', 2, "backslash"),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: 1\n---\nb: 2", 2, "one YAML document"),
        ("a: [1,\n\n\n", 1, "quotes"),
        ("é: 1\nb: \x1b", 2, "control characters"),
        ("a: !!python/name:os.system", 1, "constructor"),
        ("a: {{input.x}}", 1, "used as a key"),
        ("a: &a [*a]", 1, "alias"),
        ("```yaml\na: 1\n```", 1, "take out the ```"),
        ("a:\xa01\nb: 2", 2, "no-break space"),
    ],
)
def test_bad_yaml_names_its_line_and_a_way_out(file, text, line, advice):
    (message,) = failure(lambda: read_yaml(file(text)))
    assert message.startswith(f"f:{line}: not valid YAML")
    assert advice in message


@pytest.mark.parametrize(
    "text",
    [
        "[" * 50_000,
        "- " * 50_000 + "x",
        "? " * 50_000,
        "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 5000)),
        "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30)),
        "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1},' * 9}]}}\n" for n in range(1, 30)),
    ],
    ids=["flow", "block", "keys", "alias-chain", "alias-bomb", "merge-bomb"],
)
def test_yaml_past_the_limits_is_refused_quickly(file, text):
    started = time.process_time()
    (message,) = failure(lambda: read_yaml(file(text)))
    assert message.endswith(("flatten it", "use fewer aliases"))
    assert time.process_time() - started < 1


def test_bad_json_is_located(file):
    assert failure(lambda: read_json(file('{\n"a": 1\n"b": 2}')))[0].startswith("f:3: not valid JSON")
    assert "nested too deeply" in failure(lambda: read_json(file("[" * 200_000)))[0]


@pytest.mark.parametrize(
    ("text", "data", "body"),
    [
        ("just text\n\n---\na: 1\n---\n", {}, "just text\n\n---\na: 1\n---"),
        ("---\n---\nbody", {}, "body"),
        ("\ufeff---  \r\na: 1\r\n---\r\nx\r\ny\r\n", {"a": 1}, "x\r\ny"),
        ("\n\n---\na: 1\n---", {"a": 1}, ""),
        ("---\na: x---y\ncontent: 2\n---\nup\n---\ndown", {"a": "x---y", "content": 2}, "up\n---\ndown"),
        ("---\na: |\n  ---\n  x\n---\nb", {"a": "---\nx\n"}, "b"),
        (b"caf\xe9", {}, "caf\ufffd"),
    ],
)
def test_frontmatter(file, text, data, body):
    document = read_markdown(file(text))
    assert (document.data, document.body) == (data, body)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\na: 1\n", "f:1: the frontmatter is never closed"),
        ("---\ntype:regex\n---\n", "f:2: the frontmatter must be `key: value`"),
        ("hello".encode("utf-16"), "is UTF-16"),
        ("hello".encode("utf-16-le"), "is UTF-16"),
        (b"x" * (2**20 + 1), "at most 1,048,576"),
    ],
    ids=["unclosed", "scalar", "utf-16", "utf-16-le", "large"],
)
def test_unusable_markdown(file, text, message):
    assert message in failure(lambda: read_markdown(file(text)))[0]


def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    assert "is a pipe" in failure(lambda: read_text(tmp_path / "pipe"))[0]
    assert "links to gone" in failure(lambda: read_text(tmp_path / "link"))[0]
    assert "is a folder" in failure(lambda: read_text(tmp_path))[0]


def test_lines_are_the_files_own(file):
    document = read_markdown(file("\n---\n\na:\n  - x\n  - b: é #1\n---\n\nbody"))
    assert [document.line_of(*keys) for keys in [("a",), ("a", 1, "b"), ("a", 0, "absent")]] == [4, 6, 5]
    assert (document.body_line, document.comment_after("a", 1, "b")) == (9, "#1")
    assert read_json(file(json.dumps({"a": "😀", "b": 1}, indent="\t"))).line_of("b") == 3


def test_validation_gives_every_problem_in_plain_words(file):
    document = read_markdown(file(fenced("type: regex\nname: 1\npatern: x\nweight: '2'\ntarget: trac")))
    assert failure(lambda: document.validate(written_grader())) == [
        "f:2: 'pattern' is missing; add it",
        "f:3: 'name' must be text, not 1; put it in quotes",
        "f:4: unknown key 'patern'; did you mean 'pattern'?",
        "f:5: 'weight' must be a number, not '2'; take the quotes off",
        "f:6: 'target' must be 'last_message', 'trace', 'files', 'mock_calls' or 'conversation' "
        "or a mapping, not 'trac'; "
        "did you mean 'trace'?",
    ]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**52), 2**52) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)
fragments = st.sampled_from(
    [
        *"[]{}:,#'\"\\\t\r\n?|>\0é ",
        "---\n",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "!!int ",
        "!!map ",
        "type: llm\n",
        "a: ",
    ]
)


@seeded
@given(value=json_values)
def test_json_reads_the_same_as_yaml(file, value):
    assert read_yaml(file(json.dumps(value))).data == value


@seeded
@given(body=st.text(), end=st.sampled_from(["\n", "\r\n"]))
def test_any_body_comes_through(file, body, end):
    document = read_markdown(file(f"---{end}a: 1{end}---{end}{body}"))
    assert (document.data, document.body) == ({"a": 1}, body.strip())


@seeded
@given(text=st.lists(fragments, max_size=12).map("".join))
def test_any_text_is_read_or_refused_with_a_message(file, text):
    for read, content in [(read_yaml, text), (read_json, text), (read_markdown, fenced(text))]:
        with contextlib.suppress(LoadError):
            assert read(file(content)).line_of("a", 0, "a") != 0
        assert failure(lambda: read(file(content)).validate(written_grader()))  # noqa: B023


def test_json_escapes_of_an_emoji_count_only_in_double_quotes():
    pair = r"\ud83d\ude00"
    text = f"é😀: \"é{pair} \\{pair[:6]}\"\nsingle: '{pair}'\nplain: {pair}\n"
    assert core_yaml.load(text) == {"é😀": r"é😀 \ud83d", "single": pair, "plain": pair}
