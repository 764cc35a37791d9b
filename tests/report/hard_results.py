"""A made-up result that is hard to show: long texts, an image, a diff, a conversation, a set and gates."""

import dataclasses
import io
import json

from PIL import Image
from sample_results import a_set, case, result, routed, run, verdict

from pytest_plugin_eval.model.files import Files
from pytest_plugin_eval.model.replies import GivenReply
from pytest_plugin_eval.model.run import Run
from pytest_plugin_eval.model.trace import ToolCall
from pytest_plugin_eval.results.document import GateResult, GraderDefinition

TABLE = "| kind  | count |\n|-------|------:|\n| fixed |    12 |"
REPLY = "\n".join(
    [TABLE, *(f"Line {number} of a long reply, to concat with more." for number in range(2000))]
)
REPLY = REPLY.replace("Line 1000 of", "A cat sat in")
REASON = "The chart has no legend. " * 100 + "That is the end of the reason."


def _png():
    data = io.BytesIO()
    Image.radial_gradient("L").resize((320, 200)).save(data, "PNG")
    return data.getvalue()


def _evidence():
    edit = {"replace_all": False, "file_path": "app.py", "old_string": "a = 1", "new_string": "a = 2"}
    before = Files.of({"app.py": "import os\na = 1\nprint(a)\n"})
    created = {f"file-{number}.txt": "filler\n" * 3000 for number in range(40)}
    created |= {
        "zz.md": "graded line\n" * 2000,
        "chart.png": _png(),
        "app.py": "import os\na = 2\nprint(a)\n",
    }
    after = Files.of(created)
    contents = {each.after[path].content: each.read(path) for each in (before, after) for path in each.after}
    files = Files(before=before.after, after=after.after, contents=contents.__getitem__)
    sample = Run.sample(REPLY, tool_calls=[ToolCall(name="Edit", input=edit, result="Updated")])
    return dataclasses.replace(sample, files=files)


def _conversation():
    reply = json.dumps(GivenReply(text="Yes.", source="played").as_event())
    trace = "\n".join([Run.sample("May I go on?").trace, reply, Run.sample("Done.").trace])
    return Run(trace=trace, prompt="Write the notes.")


def open_run(of_run):
    if "/evidence/" in of_run.trace_path:
        return _evidence()
    return _conversation()


def _with_evidence():
    file = {"source": "file", "path": "zz.md"}
    definitions = [
        GraderDefinition(
            name="no-cat", type="regex", config={"pattern": r"\bcat\b", "match": "not_contains"}
        ),
        GraderDefinition(name="summary", type="regex", config={"pattern": "Total", "target": file}),
        GraderDefinition(name="chart", type="python", grader_markdown="assert_llm(run, CLEAR, focus=CHART)"),
    ]
    verdicts = [
        verdict("no-cat", False, r"/\bcat\b/ matched 'cat' in last_message, where it must not"),
        verdict("summary", False, "/Total/ not found in zz.md"),
        verdict(
            "chart",
            False,
            f"judge votes: FAIL FAIL: {REASON}",
            judge_votes=[True, True, False, False],
            evidence="(the image chart.png)",
        ),
    ]
    return case("evidence", [run(0, graders=verdicts)], graders=definitions, tags=["smoke"])


def hard_result(*, fails=(), **fields):
    """`fails` names cases that then fail, and so move to the top."""
    split = run(1, graders=[verdict(judge_votes=[True, True, True, False, True])])
    cases = [
        _with_evidence(),
        case("groups-changes-by-kind", [1] * 5, [0] * 5),
        case("made-worse", [1, 1, 1, 1, 0.5], [1] * 5),
        case("level", [1], [1]),
        case("größe [a/b]", [1, split]),
    ]
    for number in range(20):
        name = f"plain-{number}"
        cases.append(case(name, [float(name not in fails)]))
    cases.append(routed("stray", "notes:changelog", [None, "notes:changelog"]))
    rows = a_set([1] * 9 + [0])
    gate = GateResult(id="f1", name="test_f1", kind="test", status="failed", reasons=["assert 0.7 >= 0.9"])
    return result(*cases, *rows.cases, gates=[*rows.gates, gate], **fields)
