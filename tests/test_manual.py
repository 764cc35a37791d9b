"""The docs name what exists, and all of it."""

import re

from harness import REPOSITORY

from pytest_plugin_eval.adapter.options import OPTIONS

PAGES = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("[be]*s/README.md")]
FLAGS = {option.flag for option in OPTIONS} | {"--eval-no-scaffold"}


def flags_in(text):
    return set(re.findall(r"--eval-[a-z][a-z-]*", text))


def test_the_table_of_options_is_complete_and_no_page_names_another():
    table = (REPOSITORY / "docs/running.md").read_text().partition("## Options")[2].partition("\n## ")[0]
    assert flags_in(table) == FLAGS
    assert {page.name: flags_in(page.read_text()) - FLAGS for page in PAGES} == {
        page.name: set() for page in PAGES
    }


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    def targets(page):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        return {(page.parent / link).resolve() for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose)}

    assert [target for page in PAGES for target in targets(page) if not target.exists()] == []
    assert set(REPOSITORY.resolve().glob("docs/*.md")) <= targets(PAGES[0])
