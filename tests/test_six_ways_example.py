"""examples/support-desk grades with real libraries and a real embedding model, and its gates can fail."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from harness import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
[COMMAND] = re.findall(r"^\$ pytest (.*support-desk.*)$", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
DOWNLOAD = """\
from huggingface_hub import hf_hub_download, try_to_load_from_cache

for file in ("tokenizer.json", "onnx/model_quantized.onnx"):
    if not try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", file):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", file, token=False)
"""


@pytest.fixture(scope="module")
def model_cache(pytestconfig):
    """Holds the embedding model from one session to the next. It is filled before a test is sealed."""
    folder = os.environ.get("HF_HOME") or str(pytestconfig.cache.mkdir("huggingface"))
    subprocess.run([sys.executable, "-c", DOWNLOAD], env={**os.environ, "HF_HOME": folder}, check=True)
    return folder


def test_six_ways_to_grade_and_three_gates(project, model, model_cache):
    project.root = project.root.with_name("checkout")
    example = project.root / "examples/support-desk"
    shutil.copytree(EXAMPLES / "support-desk", example, ignore=shutil.ignore_patterns("results"))
    project.env |= {"ANTHROPIC_API_KEY": None, "HF_HOME": model_cache, "HF_HUB_OFFLINE": "1"}
    arguments = [*shlex.split(COMMAND), "--eval-runs=1", "--eval-ablation=none"]

    outcome = project.pytest(*arguments, trust=False).expect(0, "14 passed, 1 xfailed")

    scores = {case["name"]: case["aggregates"]["score"] for case in outcome.json["cases"]}
    assert 0.7 < scores.pop("test_same_answer[typos]") < 0.95
    assert 0.7 < scores.pop("test_same_answer[roundabout]") < 0.95
    assert scores == {
        **{f"test_label[{row}]": 1 for row in ("plain", "sarcasm", "leak", "both")},
        "test_label[negation]": 0,
        "test_summary": pytest.approx(20 / 28),  # 10 words in order, of 13 and of 15
        "test_tone": 0.75,
        "test_privacy": 1,
        "test_context": 1,
    }

    tests = example / "evals/test_support.py"
    stricter = "MIN_F1 = 0.85\nMAX_SECONDS = 0\nMAX_USD_A_RUN = -1\nRETURN_POLICY = 'We open at nine.'\n"
    tests.write_text(tests.read_text() + stricter)
    again = project.pytest(*arguments, "--eval-regrade", trust=False).expect(1, "5 failed", "assert 0.82")

    failed = {gate["name"] for gate in again.json["gates"] if gate["status"] == "failed"}
    assert failed == {"test_f1", "test_time", "test_cost"}
    assert again.case("test_same_answer[typos]")["aggregates"]["score"] < 0.3
    assert model.everything_seen == ""
