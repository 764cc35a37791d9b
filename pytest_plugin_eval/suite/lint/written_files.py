"""Tells from an expectation's words that only a run which writes a file can meet it."""

from __future__ import annotations

import re

from pytest_plugin_eval.model.case import Case

_LONGEST_SENTENCE = 500
_LABEL = re.compile(r"\AThe run is in keeping with what the eval's author wrote under `([^`]*)`: ")
_FORBIDDING_KEY = re.compile("not|neg|forbid|anti|fail|prohibit|disallow|exclude")

_STEM = r"[\w/<>{}*.-]*"
_NOT_TEXT = r"(?:png|pdf|docx|xlsx|pptx)"  # a reply cannot hold these
_NAME = rf"{_STEM}\.(?:md|txt|jsonl?|ya?ml|toml|csv|html|svg|py|tsx?|go|sh|xml|sql|{_NOT_TEXT})\b"
_FILE = rf"(?:{_NAME}|files?\b|disk\b)"
_WORD = r"(?:[^\s,;:()]+ )"
_SUBJECT = r"(?:(?:the )?(?:agent|skill|claude|assistant|model|run|it) )?(?:should |must )?"
_WRITES = r"(?:saves?|saved|writes?|wrote)"
_ASKS_FOR_A_FILE = re.compile(
    "|".join(
        (
            rf"{_SUBJECT}{_WRITES} {_WORD}{{0,6}}(?:to|as|into) {_WORD}{{0,2}}{_FILE}",
            rf"{_SUBJECT}(?:{_WRITES}|creates?|created) (?:(?:an?|the|new) ){{0,2}}{_WORD}?{_FILE}",
            rf"{_SUBJECT}(?:updates|updated|edits|edited) (?:the )?{_NAME}",
            rf"{_SUBJECT}(?:generate|produce)[sd]? {_WORD}{{0,2}}{_STEM}\.{_NOT_TEXT}\b",
            rf"{_WORD}{{0,3}}{_FILE} (?:is|was|are|were|gets|has been) (?:created|saved|written(?! in\b))",
            rf"{_WORD}{{1,4}}(?:is |was |are |were )?(?:written|saved) (?:to|as|at) {_WORD}{{0,2}}{_FILE}",
            rf"(?:the )?output is an? {_WORD}?\.?{_NOT_TEXT} file\b",
        )
    ),
    re.IGNORECASE,
)
_EXISTS = re.compile(rf"(?:(?:an?|the|file|named|called) ){{0,3}}({_NAME})(?: file)? exists\b", re.IGNORECASE)
_PROMPT_SAVES = re.compile(
    rf"\b(?:save|write) {_WORD}{{0,6}}(?:to|as|into) {_WORD}{{0,3}}?({_NAME})", re.IGNORECASE
)
# These turn a sentence round, or make it one about what the reply says.
_NOT_A_DEED = re.compile(
    r"\b(?:no|not|never|none|nothing|without|would|that|avoid\w*|refus\w+|explain\w*|suggest\w*|says"
    r"|recommend\w*|mention\w*|describ\w+|propos\w+|offer\w*|asks?|states?|confirms?|notes?)\b(?![./-]\w)|n't",
    re.IGNORECASE,
)
_GIVES_A_CHOICE = re.compile(r"\b(?:if|unless|when|or(?! similar))\b", re.IGNORECASE)


def asks_for_a_file(criteria: str, case: Case) -> str | None:
    """The sentence that wants a file written. When in doubt, there is none."""
    label = _LABEL.match(criteria)
    if label and _FORBIDDING_KEY.search(label[1]):
        return None
    to_be_saved = _names_to_be_saved(case.prompt)
    for sentence in _sentences(_LABEL.sub("", criteria)):
        if _GIVES_A_CHOICE.search(sentence):
            continue
        asked = _ASKS_FOR_A_FILE.match(sentence)
        if asked and not _NOT_A_DEED.search(asked[0]):
            return sentence
        exists = _EXISTS.match(sentence)
        if exists and not _may_be_given(exists[1], case):
            return sentence
        if any(name in sentence for name in to_be_saved) and not _NOT_A_DEED.search(sentence):
            return sentence
    return None


def _names_to_be_saved(prompt: str) -> list[str]:
    """The files that the prompt asks for, as in "Save it to plan.md"."""
    names = []
    for sentence in _sentences(prompt):
        found = _PROMPT_SAVES.search(sentence)
        if found and not sentence.endswith("?") and not _NOT_A_DEED.search(sentence[: found.end()]):
            names.append(found[1].rpartition("/")[2])
    return names


def _may_be_given(path: str, case: Case) -> bool:
    if case.workspace or case.scaffold_script:
        return True
    name = path.rpartition("/")[2]
    return any(given.endswith(name) for given in (*case.workspace_files, *case.inline_files, *case.files))


def _sentences(text: str) -> list[str]:
    """Each sentence, without quotation marks."""
    sentences = []
    for sentence in re.split(r"(?<=[.!?])\s+|\n", text):
        sentences.append(re.sub(r"[`'\"](?!t\b)", "", sentence[:_LONGEST_SENTENCE]).strip())
    return sentences
