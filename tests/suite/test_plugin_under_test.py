"""Which plugin a suite tests, and the checks that its runs will have what they test."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from suite_files import HEADER, MANIFEST, PLUGIN, brief, case_at, entries, failure, fenced, one_entry, write

from pytest_plugin_eval.errors import LoadError, Problem
from pytest_plugin_eval.plugin.finding import enclosing_plugin, find_plugin, read_plugin, skill_names
from pytest_plugin_eval.plugin.options import values_for
from pytest_plugin_eval.suite.lint.history import outdated_skills, with_todays_skills
from pytest_plugin_eval.suite.lint.under_test import missing_parts, skill_that_does_not_load, weigh

MARKETPLACE = ".claude-plugin/marketplace.json"


def shop(*plugins):
    return {MARKETPLACE: json.dumps({"name": "shop", "owner": {"name": "x"}, "plugins": plugins})}


def skills(*folders):
    return {f"{folder}/SKILL.md": fenced(f"name: {folder.split('/')[-1]}", "Help.") for folder in folders}


def manifest(**fields):
    return json.dumps({"name": "notes", **fields})


SHARED_ROOT = skills("skills/pdf", "skills/art", "skills/draft") | shop(
    {"name": "all", "source": "./", "skills": ["./skills/pdf", "./skills/art"]},
    {"name": "docs", "source": "./", "skills": ["./skills/pdf"]},
)


@pytest.mark.parametrize(
    ("files", "folder", "names"),
    [
        (SHARED_ROOT, "skills/pdf", ["docs:pdf"]),
        (SHARED_ROOT, "skills/art", ["all:art", "all:pdf"]),
        (SHARED_ROOT, "skills/draft", ["draft:draft"]),
        (PLUGIN | skills(".claude/skills/tidy"), ".claude/skills/tidy", ["tidy:tidy"]),
        (skills("x", "x/skills/inner"), "x", ["x:inner", "x:x"]),
        (skills("x/skills/a") | {"x/.git/HEAD": ""}, "x/tests", ["x:a"]),
        (
            PLUGIN | skills("more/b") | shop({"name": "e", "source": ".", "skills": "./more"}),
            ".",
            ["notes:b"],
        ),
    ],
)
def test_a_suite_gets_a_plugin_that_loads_its_skill(tmp_path, files, folder, names):
    write(tmp_path, files)
    assert skill_names(enclosing_plugin(tmp_path / folder)) == names


def test_entries_that_share_the_suites_folder_need_a_choice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, SHARED_ROOT | case_at("evals/a") | case_at("evals/b"))
    write(tmp_path, {"evals/b/prompt.md": fenced("plugins: [docs@../..]", "Hi")})
    unchosen, chosen = entries(tmp_path)
    assert "all, docs; choose one, as in --eval-plugin all@." in failure(unchosen.load)[0]
    assert [plugin.name for plugin in chosen.load().plugins] == ["docs"]
    for written in ("docs@.", "docs@shop", "docs"):
        assert skill_names(find_plugin(written, tmp_path)) == ["docs:pdf"]


def test_a_broken_marketplace_is_an_error_only_where_it_defines_the_plugin(tmp_path):
    write(tmp_path, {MARKETPLACE: "{\n,", f"b/{MANIFEST}": manifest()} | skills("a/skills/s"))
    assert brief(enclosing_plugin(tmp_path / "a").problems)[0].startswith("marketplace.json:2: is not valid")
    assert enclosing_plugin(tmp_path / "b").problems == ()


def test_another_version_keeps_the_entry(tmp_path):
    write(tmp_path / "new", SHARED_ROOT)
    write(tmp_path / "old", SHARED_ROOT | shop({"name": "docs", "source": "./", "skills": ["./skills/art"]}))
    write(tmp_path / "copy", skills("skills/pdf", "skills/art"))
    new = find_plugin("docs@./new", tmp_path)
    assert skill_names(read_plugin(tmp_path / "old", like=new)) == ["docs:art"]
    assert skill_names(read_plugin(tmp_path / "copy", like=new)) == ["docs:pdf"]


def test_dependencies_are_followed_through_a_cycle(tmp_path):
    needs = {"a": ["b@shop"], "b": [{"name": "c", "version": "^1"}], "c": ["a"]}
    write(tmp_path, shop(*({"name": name, "source": f"./{name}"} for name in needs)))
    for name, dependencies in needs.items():
        write(tmp_path, {f"{name}/{MANIFEST}": manifest(name=name, dependencies=dependencies)})
    assert [each.name for each in read_plugin(tmp_path / "a").dependencies] == ["b", "c"]


def test_a_missing_dependency_is_an_error_unless_the_case_lists_it(tmp_path):
    files = {MANIFEST: manifest(dependencies=["base"]), f"vendor/{MANIFEST}": manifest(name="base")}
    write(tmp_path, PLUGIN | files | case_at("evals/a") | case_at("evals/b"))
    write(tmp_path, {"evals/b/prompt.md": fenced("plugins: [../.., ../../vendor]", "Hi")})
    alone, together = entries(tmp_path)
    assert "run `claude plugin install base`" in failure(alone.load)[0]
    assert [plugin.name for plugin in together.load().plugins] == ["notes", "base"]


OPTIONS = {
    "team": {"type": "string", "required": True},
    "token": {"type": "string", "required": True, "sensitive": True},
    "size": {"type": "number", "min": 1, "max": 9, "default": 3},
    "loud": {"type": "boolean"},
    "tone": {"type": "string", "options": ["dry", "warm"]},
    "paths": {"type": "directory", "multiple": True},
}


def with_options(root, files):
    servers = {"s": {"command": "x", "args": ["${user_config.token}"]}}
    return one_entry(root, {f"../../{MANIFEST}": manifest(userConfig=OPTIONS, mcpServers=servers), **files})


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("taem: x", "no option 'taem'; did you mean 'team'?"),
        ("team: 7", "'team' must be text; put it in quotes"),
        ("team: ''", "must be set, since it is required"),
        ("size: 10", "must be at most 9"),
        ("size: true", "must be a number"),
        ("size: .nan", "must be a finite number"),
        ("loud: 'yes'", "must be true or false"),
        ("tone: cold", "must be one of dry, warm"),
        ("paths: [a, 1]", "must be text or a list of texts"),
    ],
)
def test_wrong_options_are_errors(tmp_path, written, message):
    entry = with_options(tmp_path, {"prompt.md": fenced(f"plugin_options:\n  {written}", "Hi")})
    [error] = failure(entry.load)
    assert error.startswith("prompt.md:3: ")
    assert message in error


def test_a_required_option_is_needed_unless_only_a_mocked_server_reads_it(tmp_path):
    case = with_options(tmp_path, {"case.yaml": HEADER + "pytest: {plugin_options: {team: heron}}"}).load()
    assert values_for(case.plugins[0], case.plugin_options) == {"team": "heron", "size": 3}
    assert list(missing_parts(case, has_bash=False, real_servers=False)) == []
    [(_, message)] = missing_parts(case, has_bash=False, real_servers=True)
    assert "plugin_options: {token: ...}" in message


SKILL_GRADER = {"graders/s.md": fenced("type: tool_used\ntool: Skill\ninput_match: state")}


@pytest.mark.parametrize(
    ("body", "files", "message"),
    [
        ("Now: !`git status`", {"prompt.md": "/notes:state now"}, "runs `git status` as it loads"),
        ("```!\ngit log\n```", SKILL_GRADER, "--eval-allow-tools Bash"),
        ("Now: !`git status`", {}, None),
        ("Wow!`code`", {"prompt.md": "/notes:state"}, None),
        ("Hi", {"prompt.md": "/notes:stat"}, "no command /notes:stat; did you mean 'notes:state'?"),
    ],
)
def test_a_command_that_would_not_load_is_found_before_any_run(tmp_path, body, files, message):
    case = one_entry(tmp_path, {"../../commands/state.md": body, **files}).load()
    found = [text for _, text in missing_parts(case, has_bash=False, real_servers=False)]
    assert [message in text for text in found] == ([True] if message else [])


def test_a_fault_is_an_error_only_for_cases_that_test_that_part(tmp_path):
    def severity(root, files, faulty):
        case = one_entry(root, {"../../commands/state.md": "Hi", **files}).load()
        [problem] = weigh(
            case, case.plugins[0], [Problem(path=root / faulty, message="", severity="warning")]
        )
        return problem.severity

    assert severity(tmp_path / "unused", {}, "commands/state.md") == "warning"
    assert severity(tmp_path / "graded", SKILL_GRADER, "commands/state.md") == "error"
    assert severity(tmp_path / "only-skill", {}, "skills/changelog/SKILL.md") == "error"
    assert severity(tmp_path / "other", SKILL_GRADER, "skills/changelog/SKILL.md") == "warning"


def test_a_grader_on_a_skill_that_is_not_loaded_names_it(tmp_path):
    case = one_entry(tmp_path, skills("../../.claude/skills/tidy")).load()
    assert "does not load the skill 'tidy'" in skill_that_does_not_load(case, "tidy")
    assert skill_that_does_not_load(case, "review") is None


def loaded(text):
    content = f"Base directory for this skill: /elsewhere/skills/changelog\n\n{text}"
    return {"type": "user", "isMeta": True, "message": {"content": content}}


def test_a_history_with_an_earlier_text_of_a_skill_gets_a_warning(tmp_path):
    files = {"case.yaml": HEADER + "context: {history_file: h}", "h": json.dumps(loaded("An older rule."))}
    [warning] = brief(one_entry(tmp_path, files).load().warnings)
    assert "holds an earlier text of notes:changelog" in warning


def test_runs_get_todays_text_of_a_skill_with_the_recorded_arguments(tmp_path):
    write(tmp_path, PLUGIN | {"skills/changelog/SKILL.md": fenced("a: b", "Today's rule.")})
    plugins = [read_plugin(tmp_path)]
    other = b'{"type": "user",  "message": {"content": "An older rule."}}'
    history = b"\n".join([other, json.dumps(loaded("An older rule.\n\nARGUMENTS: 2.1")).encode(), b""])

    first, second, last = with_todays_skills(history, plugins).split(b"\n")

    assert (first, last) == (other, b"")
    [block] = json.loads(second)["message"]["content"]
    assert block["text"].split() == loaded("Today's rule. ARGUMENTS: 2.1")["message"]["content"].split()
    assert not outdated_skills([json.loads(second)], plugins)


def test_an_earlier_text_that_cannot_be_replaced_is_an_error(tmp_path):
    files = {"case.yaml": HEADER + "context: {history_file: h}", "h": json.dumps(loaded("An older rule."))}
    files["../../skills/changelog/SKILL.md"] = fenced("a: b", "Sum up $ARGUMENTS")
    with pytest.raises(LoadError, match="record the history again"):
        one_entry(tmp_path, files).load()


words = st.text("abc \n", min_size=1).filter(str.strip)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(before=words, argument=words, after=words)
def test_filling_in_a_skill_is_no_edit(tmp_path_factory, before, argument, after):
    root = tmp_path_factory.mktemp("plugin")
    write(root, PLUGIN | {"skills/changelog/SKILL.md": fenced("a: b", f"{before} $ARGUMENTS {after}")})
    plugins = [read_plugin(root)]
    assert not outdated_skills([loaded(f"{before} {argument} {after}")], plugins)
    assert outdated_skills([loaded(f"{before} {argument} {after} dropped")], plugins)
