"""How far graders agree with their examples."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_plugin_eval.report import figures, wording
from pytest_plugin_eval.report.fields import field
from pytest_plugin_eval.report.text import one_line
from pytest_plugin_eval.results.document import ExampleResult


def agreement_lines(examples: Sequence[ExampleResult]) -> list[str]:
    """A line for each grader of each case. Those that disagreed come first."""
    groups: dict[tuple[str, str], list[ExampleResult]] = {}
    for example in examples:
        file = example.id.partition("::")[0]
        groups.setdefault((file, example.grader.name), []).append(example)
    lines = []
    for group in sorted(groups.values(), key=_disagreements, reverse=True):
        name = f"{group[0].case}: {group[0].grader.name}"
        if any(example.grader.judge_answers for example in group):
            name += " (judge)"
        lines.append(f"{one_line(name, 200)} {agreement(group)}")
    return lines


def agreement(examples: Sequence[ExampleResult]) -> str:
    """As in `agreed on 3 of 4 examples (75%), 1 wrongly passed`. One with no verdict is in neither figure."""
    decided = [example for example in examples if example.agreed is not None]
    wrong = [example for example in decided if not example.agreed]
    parts = []
    if decided:
        agreed = len(decided) - len(wrong)
        share = figures.percent(agreed / len(decided))
        parts.append(f"agreed on {agreed} of {figures.count(len(decided), 'example')} ({share})")
    else:
        parts.append(f"decided none of {figures.count(len(examples), 'example')}")
    wrongly_passed = sum(example.grader.passed for example in wrong)
    skipped = sum(example.grader.error == "skipped" for example in examples)
    counts = {
        "wrongly passed": wrongly_passed,
        "wrongly failed": len(wrong) - wrongly_passed,
        "with no verdict": len(examples) - len(decided) - skipped,
        "skipped": skipped,
    }
    for words, count in counts.items():
        if count:
            parts.append(f"{count} {words}")
    return ", ".join(parts)


def disagreement_text(example: ExampleResult) -> str:
    """Why an example's test failed, in place of a traceback."""
    grader = example.grader
    lines = [
        f"{one_line(grader.name)} should {example.expected} this reply, but it {wording.verdict(grader)}",
        *field("reply", example.reply or "(nothing)", limit=1200),
        *field("got", grader.explanation, limit=1200),
    ]
    for reason in wording.judge_reasons(grader)[:2]:
        lines += field("judge", reason, limit=400)
    return "\n".join(lines)


def _disagreements(examples: Sequence[ExampleResult]) -> int:
    return sum(example.agreed is False for example in examples)
