"""Which cases pytest collects, and how its own options select among them."""

import json
import re
import shutil
import xml.etree.ElementTree as ET

import pytest
from harness import CLAUDE, regex

POISON = "raise SystemExit('fixture data was imported')\n"


def collected(outcome):
    return [line for line in outcome.stdout.splitlines() if re.fullmatch(r"\S*::.+", line)]


def listing(project, *arguments, cwd=None):
    return project.pytest("--collect-only", "-q", *arguments, trust=False, cwd=cwd)


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_bare_pytest_spends_nothing_and_says_what_it_left_out(project, model, workers):
    project.case("greet")
    project.write("evals/greet/tests/test_data.py", POISON)
    project.write("evals/routing.yaml", "greet: [Hi]\n")
    project.write("tests/test_unit.py", "def test_unit(): assert 1 + 1 == 2\n")
    outcome = project.pytest("-n", workers, trust=False).expect(0, "1 passed")
    assert outcome.stdout.count("eval cases were left out") == 1
    assert "`pytest evals`" in outcome.stdout
    assert not model.agent_requests
    assert not (project.root / "evals/results").exists()


def test_every_way_to_name_a_case_leads_to_one_test_and_imports_no_fixture_data(project):
    project.case("group/test-greet", yaml={})
    project.case("tests-pass")
    project.write("evals/group/test-greet/case.yaml", {"schema_version": "1.1", "name": "test-greet"})
    for path in ("tests/conftest.py", "test_data.py", "nested/prompt.md"):
        project.write(f"evals/group/test-greet/{path}", POISON)
    case = "evals/group/test-greet"
    ways = [
        case,
        f"{case}/case.yaml",
        f"{case}/prompt.md::test-greet",
        f"{case}/graders/greets.md",
        "evals/group",
    ]
    assert collected(listing(project, *ways).expect(0)) == [f"{case}/prompt.md::test-greet"]
    assert len(collected(listing(project, cwd=project.root / case).expect(0))) == 1
    assert len(collected(listing(project, cwd=project.root / "evals").expect(0))) == 2


def test_testpaths_and_folders_that_pytest_usually_passes_over(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = evals\n")
    for name in ("build", ".hidden", "dist/inner", "é b"):
        project.case(name)
    project.write("evals/results/old/prompt.md", "not a case")
    project.write("evals/mocks/tracker/test_x.py", POISON)
    names = {
        line.partition("::")[2] for line in listing(project).expect(0).stdout.splitlines() if "::" in line
    }
    assert names == {"build", ".hidden", "inner", "é b"}


def test_tags_are_markers_and_never_live_ones(project):
    project.case("quick", tags=["smoke", "needs-bash"])
    project.case("odd", tags=["skip", "timeout", "team:x"])
    project.case("bad-field", tags=["other"], max_turns=0)
    assert collected(listing(project, "evals", "--strict-markers", "-m", "needs-bash").expect(0)) == [
        "evals/quick/prompt.md::quick"
    ]
    project.one_arm("--strict-markers", "-m", "team_x and eval_tag(name='team:x')").expect(
        0, "1 passed, 2 deselected"
    )


def test_a_case_with_unreadable_tags_survives_a_marker_filter_but_not_a_name_filter(project):
    project.case("good", tags=["smoke"])
    project.write("evals/broken/prompt.md", "---\ntags: [smoke\n---\nHi\n")
    outcome = project.one_arm("-m", "smoke").expect(1, "1 passed, 1 error", "evals/broken/prompt.md:")
    assert [(error["case"], error["file"]) for error in outcome.json["loadErrors"]] == [
        ("broken", "evals/broken/prompt.md")
    ]
    assert (outcome.json["aggregates"]["casesTotal"], outcome.json["status"]) == (2, "failed")
    listing(project, "evals", "-k", "good").expect(0)


def test_a_name_filter_never_picks_single_runs_but_a_node_id_can(project, model):
    project.case("with-care", runs=2)
    project.case("other")
    project.evals("-k", "with").expect(0, "1 passed, 1 deselected")
    assert len(model.runs) == 4
    model.forget()
    project.pytest("evals/with-care/prompt.md::with-care[with-2]").expect(
        0, "with-care[with-2]  1.00", "SKIPPED · ", "1 skipped"
    )
    assert len(model.runs) == 1
    project.pytest("evals/other/prompt.md::other[with-9]").expect(4, "other has no run with-9")


def test_last_failed_runs_only_the_failed_case(project, model):
    project.case("passes")
    project.case("fails", "Say goodbye.", graders={"bye": regex("goodbye")}, runs=2)
    project.one_arm().expect(1, "1 failed, 1 passed")
    model.forget()
    model.agent = "goodbye"
    project.one_arm("--lf", "-n", "2").expect(0, "1 passed")
    assert ["Say goodbye." in request.text for request in model.runs] == [True, True]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_exit_first_stops_paying(project, model, workers):
    project.case("a-fails", graders={"bye": regex("goodbye")})
    for number in range(12):
        project.case(f"b{number}", runs=3)
    outcome = project.one_arm("-x", "-n", workers).expect(1, "1 failed")
    assert len(model.runs) < 25
    assert "error" not in outcome.stdout.splitlines()[-1]
    assert outcome.json["partial"]
    assert outcome.json["cases"][-1]["status"] == "not_run"


def test_skip_and_xfail_marks_apply_to_whole_cases(project, model):
    project.case("known-bad", graders={"bye": regex("goodbye")})
    project.case("skipped", "Never sent.")
    project.write(
        "evals/conftest.py",
        "import pytest\n"
        "def pytest_collection_modifyitems(items):\n"
        "    marks = {'known-bad': pytest.mark.xfail(strict=True), 'skipped': pytest.mark.skip}\n"
        "    for item in items:\n"
        "        item.add_marker(marks[item.name])\n",
    )
    outcome = project.evals("--timeout", "0.05").expect(0, "1 skipped, 1 xfailed")
    assert "Never sent." not in model.everything_seen
    assert [case["status"] for case in outcome.json["cases"]] == ["failed", "skipped"]
    assert outcome.json["status"] == "passed"


def test_a_marketplace_runs_each_plugins_own_suite_with_eval_all(project, model):
    market = project.root.parent
    project.case("greet")
    other = market / "plugins/other"
    shutil.copytree(project.root, other)
    (other / "evals").rename(other / "qa")
    (other / ".claude-plugin/plugin.json").write_text(
        json.dumps({"name": "other", "experimental": {"evals": "qa"}})
    )
    shutil.copytree(project.root, market / "env/lib/site-packages/demo")
    (market / "env/pyvenv.cfg").touch()
    project.pytest(cwd=market).expect(5, "--eval-all")
    arguments = ("--eval-all", "--eval-ablation", "none", "--eval-json", "all.json")
    outcome = project.pytest(*arguments, cwd=market).expect(0, "2 passed")
    assert sorted(case["plugins"] for case in json.loads((market / "all.json").read_text())["cases"]) == [
        ["demo"],
        ["other"],
    ]
    assert all(re.search(rf"✓ {name}\W+greet", outcome.stdout) for name in ("demo", "other")), outcome.stdout
    assert sorted("other:greet" in request.text for request in model.runs) == [False, True]


def test_a_suite_outside_its_plugin_and_an_installed_plugin(project, model, tmp_path):
    project.case("greet")
    outside = tmp_path / "elsewhere"
    shutil.copytree(project.root / "evals", outside / "evals")
    project.pytest("evals", "--eval-plugin", str(project.root), cwd=outside).expect(0, "W/OUT")
    assert sorted("demo:greet" in request.text for request in model.runs) == [False, True]

    listed = {"name": "shop", "owner": {"name": "Test"}, "plugins": [{"name": "demo", "source": "./"}]}
    project.write(".claude-plugin/marketplace.json", listed)
    for command in (("marketplace", "add", project.root), ("install", "demo@shop")):
        project.finish(project.start(CLAUDE, "plugin", *command)).expect(0)
    (empty := tmp_path / "empty").mkdir()
    project.pytest("--eval-plugin", "demo@shop", "--eval-ablation", "none", trust=False, cwd=empty).expect(
        0, "1 passed"
    )
    [result] = empty.glob("evals/results/*/aggregate-result.json")
    assert json.loads(result.read_text())["suite"]["pluginId"] == "demo@shop"


def test_another_tools_evals_folder_is_left_alone(project, tmp_path):
    (tests := tmp_path / "app/evals/results").mkdir(parents=True)
    (tests / "test_other.py").write_text("def test_other(): assert 1 + 1 == 2\n")
    project.env["PATH"] = "/usr/bin:/bin"
    outcome = project.pytest("evals", "--junitxml=j.xml", trust=False, cwd=tmp_path / "app").expect(
        0, "1 passed"
    )
    assert "plugin-eval:" not in outcome.output
    assert len(ET.parse(tmp_path / "app/j.xml").findall(".//testcase")) == 1


def test_shared_sample_projects_are_data_and_ignore_options_hold(project):
    for name in ("greet", "build", "ignored"):
        project.case(name)
    project.write("evals/fixtures/app/tests/test_app.py", "def test_app(): assert 1 + 1 == 3\n")
    project.write("evals/testdata/conftest.py", POISON)
    project.markdown("evals/greet/graders/more/bye.md", regex("goodbye"))
    outcome = listing(project, "evals", "--ignore=evals/ignored/prompt.md", "--ignore-glob=*/build")
    assert collected(outcome.expect(1, "bye.md: is not used")) == ["evals/greet/prompt.md::greet"]
    assert collected(listing(project, "evals/fixtures")) == ["evals/fixtures/app/tests/test_app.py::test_app"]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_python_cases_that_do_not_import_are_a_load_error(project, workers):
    project.case("greet")
    project.write("evals/test_rows.py", "import pytest\nimport no_such_module\npytest.mark.eval_case\n")
    outcome = project.one_arm("-n", workers).expect(1, "1 passed, 1 error")
    [error] = outcome.json["loadErrors"]
    assert (error["file"], error["line"], outcome.json["status"]) == ("evals/test_rows.py", 2, "failed")
    assert "no_such_module" in error["message"]


def test_two_cases_never_share_a_node_id(project, model, tmp_path):
    project.case("greet")
    shutil.copytree(project.root, tmp_path / "other")
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/pytest.ini").write_text("[pytest]\n")
    project.pytest("-c", "ci/pytest.ini", "demo/evals", "other/evals", cwd=tmp_path).expect(4, "--rootdir")
    assert not model.agent_requests


def test_a_file_of_cases_that_does_not_import_is_not_deselected(project):
    project.write("evals/test_data.py", "import a_missing_library  # for an eval_case named test_refund")

    for selection in (["-k", "refund"], ["-m", "smoke"]):
        project.one_arm(*selection).expect(1, "No module named 'a_missing_library'")
