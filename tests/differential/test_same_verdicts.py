"""Graders, scores and Δ. A grader's name says what it must answer, so that agreeing is not enough."""

import base64
import io
import re

from deliberate import differs
from harness import has_plugin, regex, tool_used
from PIL import Image
from side_by_side import mentions

from pytest_plugin_eval import call, say

GREET = call("Skill", skill="demo:greet")


def file(path):
    return {"source": "file", "path": path}


def exists(path, **settings):
    return {"type": "file_exists", "path": path, **settings}


def order(before, after):
    return {"type": "tool_order", "before": before, "after": after}


def table(passing, failing):
    return {
        **{f"yes{number:02}": grader for number, grader in enumerate(passing)},
        **{f"no{number:02}": grader for number, grader in enumerate(failing)},
    }


def assert_as_named(side, *cases):
    for case in cases:
        verdicts = side.verdicts(case)
        assert verdicts
        assert [name for name, passed in verdicts.items() if passed != name.startswith("yes")] == []


def test_free_graders(suite):
    suite.case(
        "text",
        say("earlier") + say("  Café 😀 total: 42\nline two\n") + say(" \n"),
        graders=table(
            [
                regex("^  Café"),
                regex("CAFÉ", flags="i"),
                regex("^line two$", flags="m"),
                regex("42.line", flags="s"),
                regex(r"é \S\S total"),
                regex(r"\p{Emoji_Presentation}", flags="u"),
                regex(r"[\p{L}--[a-zA-Z]]", flags="v"),
                regex(r"(?<=total:\s+)(?<n>\d+)", flags="dg"),
                regex("(?i:LINE) two"),
                regex("earlier", match="not_contains"),
                regex("t", match="count:3"),
                regex("zebra", match="count:0"),
                regex("z*", match="count:30"),
                regex(" ", match="count:2", flags="y"),
            ],
            [
                regex("two$"),
                regex(r"Caf\w"),
                regex("café"),
                regex("42.line"),
                regex("Café", flags="y"),
                regex("total", match="not_contains"),
                regex("t", match="count:2"),
                regex(r"\Aline|two\Z"),
            ],
        ),
    )
    suite.case(
        "calls",
        [
            say("Looking.") + GREET,
            call("Glob", pattern="é/*.md") + call("LSP", z=1.0, **{"2": [True, None], "1": "a b"}),
            call("Read", file_path="missing.txt"),
            call("Read", wrong="key"),
            call("Bash", command="ls"),
            say(" "),
        ],
        allowed_tools=["Read", "Glob", "Skill"],
        graders=table(
            [
                tool_used("Skill", input_match=r'"skill"\s*:\s*"(?:[\w-]+:)?greet"'),
                tool_used("Read", min=2, max=2),
                tool_used("Read", input_match='^{"file_path":"missing.txt"}$'),
                tool_used("Glob", input_match="é/"),
                tool_used("Grep", min=0, max=0),
                tool_used("LSP", input_match=r'^{"1":"a b","2":\[true,null\],"z":1}$'),
                order("Skill", "Read"),
                order("Glob", "LSP"),
                order({"tool": "Read", "input_match": "missing"}, {"tool": "Read", "input_match": "wrong"}),
                regex(r"^Looking\.$"),
                regex('"name":"Glob","input":{"pattern":"é/', target="trace"),
                regex(r"Say hello\.", target="trace"),
                regex(r'^{"type":"system","subtype":"init"', target="trace"),
                regex("Greet me", target="trace", match="not_contains"),
                regex(r"}$", target="trace"),
                regex("^$", target="files"),
            ],
            [
                tool_used("Read", min=3),
                tool_used("Read", max=1),
                tool_used("Glob", input_match='"pattern": '),
                tool_used("Glob", input_match="MD"),
                order("Read", "Skill"),
                order("Read", {"tool": "Read", "input_match": "missing"}),
                order("Grep", "Read"),
                order("Read", "Grep"),
            ],
        ),
    )
    paths = ["b.txt", "B.txt", "a/b/c.md", ".dot", "x[1].txt", "\uff5e.txt", "😀.txt"]
    suite.case(
        "files",
        [*(call("Write", file_path=path, content="\ufeffone  \r\ntwo\n") for path in paths), say("done")],
        graders=table(
            [
                *map(
                    exists, ["b.txt", "*.txt", "**/b.txt", "**/c.md", "a/**", "a?b/c.md", "*dot", "x[1].txt"]
                ),
                *map(exists, ["a**.md", "a/**/b/c.md", "??.txt"]),
                exists("*.md", exists=False),
                regex(r"^\.dot\nB.txt\na/b/c.md\nb.txt\nx\[1].txt\n😀.txt\n\uff5e.txt$", target="files"),
                regex(r"^one\s+two\n$", target=file("b.txt")),
                regex("two", target=file("./a/../a/b/c.md")),
                tool_used("Write", min=7),
            ],
            [
                *map(exists, ["*.md", "A/b/c.md", "{a,b}.txt", "[ab].txt", "!c", "a/*", "b"]),
                exists("**", exists=False),
                regex("two", target="files"),
                regex("x", target=file("missing"), match="not_contains"),
                regex("x", target=file("missing"), match="count:0"),
                regex("x", target=file("a"), match="not_contains"),
                regex("x", target=file("*.txt"), match="not_contains"),
            ],
        ),
    )
    both = suite.compare("--ablation", "none", "--allow-tools", "Write", "--threshold", "0")
    both.differs_only_in("explanations", "times", "stored-traces", "added-fields")
    assert_as_named(both.ours, "text", "calls", "files")


def picture(kind, size=(8, 8)):
    Image.new("RGB", size, "teal").save(data := io.BytesIO(), kind)
    return data.getvalue()


def images_shown(side):
    """The type and size of each image, by the grader's criteria."""
    shown = {}
    for request in side.judge_requests:
        content = request.body["messages"][0]["content"]
        for block in content if isinstance(content, list) else []:
            if block["type"] == "image":
                with Image.open(io.BytesIO(base64.b64decode(block["source"]["data"]))) as image:
                    shown[re.search("<<.*?>>", request.text)[0]] = block["source"]["media_type"], image.size
    return shown


def test_judged_graders(suite, project):
    project.model.thinks = False  # so that both judges are shown the same lines of a trace
    hooks = [{"hooks": [{"type": "command", "command": "echo hooked"}]}]
    project.write(
        "hooks/hooks.json", {"hooks": dict.fromkeys(["SessionStart", "PostToolUse", "Stop"], hooks)}
    )
    fixtures = {
        "png.dat": picture("PNG"),
        "a.jpg": picture("JPEG"),
        "a.gif": picture("GIF"),
        "a.webp": picture("WEBP"),
        "wide.png": picture("PNG", (3000, 300)),
        "square.png": picture("PNG", (2100, 2100)),
        "broken.png": picture("PNG")[:20],
        "a.pdf": b"%PDF-1.4 word",
        "pdf.txt": b"%PDF-1.4 word",
        "png.txt": picture("PNG"),
        "latin1.txt": "word caf\xe9".encode("latin-1"),
        "empty.txt": b"",
        "long.txt": f"head{'x' * 90_000}middle{'x' * 30_000}tail",
    }
    for name, content in fixtures.items():
        project.write(f"evals/files/seed/{name}", content)
    project.write("evals/files/seed.sh", 'cp "$(dirname "$0")"/seed/* .')
    suite.case(
        "files",
        yaml={"context": {"scaffold_script": "seed.sh"}},
        graders=table(
            [
                mentions("image/png", focus=file("png.dat")),
                mentions("image/jpeg", focus=file("a.jpg")),
                mentions("image/gif", focus=file("a.gif")),
                mentions("image/webp", focus=file("a.webp")),
                mentions("image/", focus=file("wide.png")),
                mentions("/png", focus=file("square.png")),
                mentions("word", focus=file("latin1.txt")),
                mentions("", focus=file("empty.txt")),
                mentions("", focus="files"),
                mentions("tail", focus=file("long.txt")),
                regex("middle", target=file("long.txt")),
                regex("word", target=file("a.pdf")),
            ],
            [
                *(mentions("", focus=file(path)) for path in ("broken.png", "pdf.txt", "missing")),
                regex("PNG", target=file("png.txt")),
            ],
        ),
    )
    project.write(
        "evals/session/good.jsonl", "\n".join(f'{{"said": "line{n}.", "n": 1.0}}\n' for n in range(30))
    )
    against = {"type": "baseline", "baseline_file": "good.jsonl"}
    suite.case(
        "session",
        [*(call("Write", file_path=f"step{n}.txt", content="x") for n in range(14)), say("finale")],
        max_turns=20,
        graders=table(
            [
                mentions("finale"),
                regex('"subtype":"hook_response"', target="trace", match="count:1"),
                mentions("step7.txt", focus="files"),
                *(mentions(f"step{n}.txt", focus="trace") for n in (0, 13)),
                *(mentions(word) | against for word in ("line11.", "line18.", "step13.txt")),
            ],
            [
                mentions("step13.txt"),
                mentions("Greet me"),
                mentions("step14.txt", focus="trace"),
                *(mentions(word) | against for word in ("line30.", "step14.txt")),
            ],
        ),
    )
    project.write("evals/session/graders/yes-body.md", "---\ntype: llm\n---\nIt says\n<<elanif>>.\n")
    both = suite.compare("--ablation", "none", "--allow-tools", "Write", "--scaffold")
    both.differs_only_in("two-votes", "placeholders", "trace-evidence")
    assert_as_named(both.ours, "files", "session")
    saw_middle = [
        any("xmiddlex" in each.text for each in side.judge_requests) for side in (both.theirs, both.ours)
    ]
    assert saw_middle == [False, True]
    fenced = [
        {"</evidence-" in each.text for each in side.judge_requests} for side in (both.theirs, both.ours)
    ]
    differs("judge-prompt", theirs=fenced[0] == {False}, ours=fenced[1] == {True})
    assert len(both.ours.judge_requests) * 3 == len(both.theirs.judge_requests) * 2
    assert len(images_shown(both.ours)) == 6
    assert images_shown(both.ours) == images_shown(both.theirs)


def test_weights_arms_and_delta(suite):
    fired = tool_used("Skill")
    suite.case(
        "weights",
        [GREET, say("hello there")],
        without="hello",
        runs=2,
        graders={
            "light": regex("hello", weight=0.5),
            "heavy": regex("there", weight=3),
            "missed": regex("absent", weight=0.25),
            "fired": fired,
            "marked": regex("absent", arm="with-only", weight=9),
            "ordered": order("Skill", "Read") | {"weight": 0.25},
        },
    )
    suite.case(
        "indicators-alone",
        [GREET, say("hi")],
        without="hi",
        graders={"a": fired, "b": regex("hi", arm="with-only")},
    )
    suite.case(
        "group/never",
        "hello",
        without=[GREET, say("bye")],
        graders={
            "scored": tool_used("Skill", min=0, max=0, arm="both"),
            "shown": fired,
            "hi": regex("hello"),
        },
    )
    suite.case("group/deep/hurts", "bye", without="hello")
    both = suite.compare("--threshold", "0.875").differs_only_in("fair-delta")
    theirs, ours = (
        [
            has_plugin(each)
            for each in side.agent_requests
            if "[case weights]" in each.text and not each.replies_so_far
        ]
        for side in (both.theirs, both.ours)
    )
    differs("arm-order", theirs=theirs == [True, True, False, False], ours=ours == [True, False, True, False])
    cases = both.ours.outcome.expect(1).json["cases"]
    assert {case["name"]: (case["aggregates"]["delta"], case["status"]) for case in cases} == {
        "weights": (0.8, "passed"),
        "indicators-alone": (0, "passed"),
        "never": (1, "passed"),
        "hurts": (-1, "failed"),
    }
    their_deltas = {case["name"]: case["aggregates"]["delta"] for case in both.theirs.outcome.json["cases"]}
    assert their_deltas == {"weights": 0.75, "indicators-alone": 0.5, "never": 1, "hurts": -1}
