import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_suites import write

from pytest_plugin_eval.mocks.template import FIXTURE_LIMIT_BYTES, TemplateError, mistakes, render

INPUT = {"s": "xy", "n": None, "f": 1e-7, "t": True, "a-b": 1, "l": [{"k": "é"}, 2], "again": "{{input.s}}"}
PIECES = [
    "{{",
    "}}",
    "{",
    "}",
    "input.",
    "file:",
    "fixtures",
    "/",
    "..",
    ".",
    "x",
    "a",
    "out",
    " ",
    "\0",
    "0",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("templates")
    write(root, {"secret": "CANARY", "shared/b": "shared", "shared/out": Path("../secret")})
    files = {
        "fixtures/a": " {{input.s}}\n",
        "fixtures/1": "one",
        "fixtures/big": "x" * (FIXTURE_LIMIT_BYTES + 1),
    }
    links = {"fixtures/alias": Path("a"), "fixtures/out": root / "secret", "fixtures/up": root}
    write(root / "server", {**files, **links, "linked": root / "shared", "fixtures/loop": Path("loop")})
    return root / "server"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{{input.s}} {{ input.l.0.k }} {{input.a-b}}", "xy é 1"),
        ("{{input.l}} {{input.n}} {{input.f}} {{input.t}}", '[{"k":"é"},2] null 1e-7 true'),
        ("[{{input.absent}}{{input.l.2}}{{input.l.-1}}{{input.s.0}}{{input.l.length}}]", "[]"),
        ("{{input}} {{input.l[0]}} {{foo}} {{file:}}", "{{input}} {{input.l[0]}} {{foo}} {{file:}}"),
        ("{{{input.s}}}", "{xy}"),
        ("{{input.again}}", "{{input.s}}"),
        ("<{{ file: ./fixtures/a }}>", "< {{input.s}}\n>"),
        ("{{file:fixtures/{input.a-b}}}", "one"),
    ],
)
def test_renders(folder, body, expected):
    assert render(body, INPUT, folder) == expected


@pytest.mark.parametrize(
    "name", ["../../secret", "..", ".", "a b", "é", "", "/etc", None, {"a": 1}, ["a", "b"]]
)
def test_an_input_is_one_plain_name(folder, name):
    with pytest.raises(TemplateError, match="is not a plain file-name segment"):
        render("{{file:fixtures/{input.x}}}", {"x": name}, folder)


@pytest.mark.parametrize(
    ("path", "name", "message"),
    [
        ("fixtures/{input.x}", "out", "outside the mock's directory"),
        ("fixtures/{input.x}/secret", "up", "outside the mock's directory"),
        ("linked/{input.x}", "out", "outside the mock's directory"),
        ("../{input.x}", "secret", "outside the mock's directory"),
        ("fixtures/{input.x}", "absent", "no such fixture"),
        ("fixtures/{input.x}", "loop", "no such fixture"),
        pytest.param("fixtures/{input.x}", "n" * 5000, "no such fixture", id="long"),
        ("{input.x}", "fixtures", "no such fixture"),
        ("fixtures/{input.x}", "big", "over the 1048576-byte fixture limit"),
    ],
)
def test_refused_fixtures(folder, path, name, message):
    with pytest.raises(TemplateError, match=message):
        render(f"{{{{file:{path}}}}}", {"x": name}, folder)


def test_links_that_the_author_chose_are_followed(folder):
    body = "{{file:linked/{input.x}}}|{{file:fixtures/{input.y}}}|{{file:linked/b}}"
    assert render(body, {"x": "b", "y": "alias"}, folder) == "shared| {{input.s}}\n|shared"


@pytest.mark.parametrize("unit", ["{{ ", "{{file:", "{{file:{input.a}", "{{input.a", " "])
def test_a_megabyte_of_unclosed_placeholders_stays_text(folder, unit):
    body = "{{file:" + unit * (1_000_000 // len(unit))
    assert render(body, {}, folder) == body


@quick
@given(body=TEXTS, value=VALUES)
def test_any_body_gives_text_or_a_tool_error(folder, body, value):
    assert all(0 <= offset < len(body) for offset, _, _ in mistakes(body, folder))
    with contextlib.suppress(TemplateError):
        assert isinstance(render(body, {"x": value}, folder), str)


@quick
@given(x=VALUES | st.sampled_from(["out", "up", "."]), y=VALUES | st.sampled_from(["secret", ".", ""]))
def test_no_input_reaches_outside(folder, x, y):
    for path in ("fixtures/{input.x}", "fixtures/{input.x}/{input.y}", ".{input.x}/{input.y}"):
        with contextlib.suppress(TemplateError):
            assert "CANARY" not in render(f"{{{{file:{path}}}}}", {"x": x, "y": y}, folder)
