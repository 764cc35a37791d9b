from harness import has_plugin
from inner_tests import expect_tests, run_tests, verdicts, with_and_without_workers, write_python

from pytest_plugin_eval import call

ONE_ARM = "--eval-ablation=none"
ROWS = """
    @pytest.fixture
    def seen():
        return []

    @pytest.mark.parametrize(("ticket", "amount"), [("T-1", "$20"), ("T-2", "$35")], ids=["a", "b"])
    @pytest.mark.eval_case('Ticket {ticket} as {"id": {other}}', runs=2, files={"{ticket}.txt": "{amount}"})
    def test_row(run, ticket, amount, seen):
        seen.append(run.arm)
        if len(seen) > 1 or run.read_text(f"{ticket}.txt") != amount:
            raise RuntimeError("another run's fixture or file")
        assert amount in run.last_message
    """


@with_and_without_workers
def test_each_row_is_a_case_with_runs_and_arms(project, model, workers):
    model.agent = lambda request: "It is $20." if has_plugin(request) else "No idea."
    write_python(project, "evals/test_rows.py", ROWS)

    outcome, tests = run_tests(project, "evals", workers)

    outcome.expect(1, "1 failed, 1 passed")
    expect_tests(tests, {"test_row[a]": ["passed"], "test_row[b]": ["failure", "'$35' in 'It is $20.'"]})
    assert len(model.runs) == 8
    assert sum('Ticket T-1 as {"id": {other}}' in request.text for request in model.runs) == 4
    assert outcome.case("test_row[a]")["aggregates"]["delta"] == 1
    assert list(verdicts(outcome.case("test_row[a]"))) == ["test_row"]
    assert "assert amount in run.last_message" in outcome.case("test_row[a]")["graders"][0]["graderMarkdown"]


def test_selection_decides_what_is_paid_for(project, model):
    model.agent = "It is $20."
    write_python(project, "evals/test_rows.py", ROWS)

    project.pytest("-rs").expect(0, "2 skipped", "only when its eval directory is given")
    assert model.runs == []

    project.pytest("evals/test_rows.py::test_row[b]", ONE_ARM, "--eval-runs=1").expect(1, "1 failed")
    assert len(model.runs) == 1

    model.forget()
    project.evals("--lf", ONE_ARM, "--eval-runs=1").expect(1, "1 failed")
    assert ["T-2" in request.text for request in model.runs] == [True]


@with_and_without_workers
def test_pytests_own_features_work_in_a_case(project, model, workers):
    tool = "mcp__wiki__lookup"
    model.agent = lambda request: (
        [call(tool, page="Home"), "hello"] if "Look it up" in request.text else "hello"
    )
    project.write("evals/mocks/wiki/lookup.md", "Page {{input.page}}")
    write_python(
        project,
        "evals/test_features.py",
        """
        pytestmark = pytest.mark.eval_case(prompt="Greet me.", runs=1, tags=["wanted"])

        class TestInAClass:
            @pytest.fixture(autouse=True)
            def prepare(self):
                self.word = "hello"

            def test_method(self, run, request):
                assert (run.last_message, request.node.originalname) == (self.word, "test_method")

        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.eval_case(prompt="Look it up"))])
        @pytest.mark.eval_case("Not this one.")
        def test_mocked(run, n):
            assert [(each.input, each.output) for each in run.mock_calls] == [({"page": "Home"}, "Page Home")]

        @pytest.mark.eval_case(tags=["other"])
        def test_deselected(run): ...

        @pytest.mark.skip(reason="not today")
        def test_marked_skip(run): ...

        @pytest.mark.xfail(strict=True)
        def test_marked_xfail(run):
            assert run.last_message == "bye"

        def test_fails(run):
            pytest.fail("not like this")

        def test_skips(run):
            pytest.skip("cannot tell")

        def test_xfails(run):
            pytest.xfail("known")

        def test_breaks(run):
            run.no_such_thing

        def test_unknown_fixture(run, no_such_fixture): ...

        def test_without_run(): ...

        @pytest.mark.eval_case(max_turn=3)
        def test_misspelt(run): ...

        @pytest.mark.eval_case(files={"../x": ""})
        def test_outside(run): ...

        @pytest.fixture
        def reply(run):
            return run.last_message

        def test_early(run, reply): ...
        """,
    )

    outcome, tests = run_tests(project, "evals", workers, ONE_ARM, "-m", "wanted", "--strict-markers")

    outcome.expect(1)
    expect_tests(
        tests,
        {
            "test_method": ["passed"],
            "test_mocked[1]": ["passed"],
            "test_marked_skip": ["skipped", "not today"],
            "test_marked_xfail": ["skipped"],
            "test_fails": ["failure", "not like this"],
            "test_skips": ["skipped", "cannot tell"],
            "test_xfails": ["skipped", "known"],
            "test_breaks": ["error", "evals/test_features.py:37: AttributeError"],
            "test_unknown_fixture": ["error", "fixture 'no_such_fixture' not found"],
            "test_early": ["error", "a fixture cannot take `run`"],
            "test_without_run": ["error", "test_features.py:41: ", "its argument `run`"],
            "test_misspelt": ["error", "test_features.py:43: ", "did you mean 'max_turns'"],
            "test_outside": ["error", "../x is not inside the workspace"],
        },
    )
    assert len(model.runs) == 7
