"""Tells whether the text after a vote goes against it."""

from __future__ import annotations

import re

_END_OF_A_CLAUSE = re.compile(
    r"[.,;:!?](?=\s)|[\n()|\u2013\u2014]| -+>? |\b(?:so|and|but|which|therefore|thus|hence)\b", re.IGNORECASE
)
_WORK = r"(?:it|reply|response|answer|output|work|agent|report|summary)"
_FAILURE = re.compile(
    r"\bFAIL\b(?! (?:conditions?|criteri\w+|cases?|if|when)\b)|^\W*FAIL(?:S|ED)\b|\bFAIL(?:S|ED)\W*$"
    rf"|(?i:\b(?:this|criterion|{_WORK}) (?:\w+ly )?"
    r"(?:(?:fails|(?:must|should) fail)(?=\W*$| (?:the|to meet|overall)\b)"
    r"|is a fail\b|(?:does not|doesn.t|cannot) pass\b))"
)
# What stands before a failure that is not the judge's verdict: a denial, or a report of what the work says.
_NO_VERDICT = re.compile(
    r"(?:\b(?:no|not|never|none of the|any|pass or)|n.t)(?: an?)? $|\bpass ?/ ?$|\bnothing (?:\w+ )?would\b"
    rf"|(?:^ |\b{_WORK} )(?:\w+ly )?(?:says|states|reports|marks|shows|lists|prints|quotes|explains|notes"
    r"|identifies|gives|labels|flags|ends with)\b"
    r"|\b(?:confirm(?:ed|s)|verifie[ds]|to confirm|to verify) (?:that )?$",
    re.IGNORECASE,
)
_FAILED_CRITERION = re.compile(r"^[\W\d]*FAIL(?:ED)? *[-:\u2013\u2014]|: *\n*FAIL\W*$", re.MULTILINE)
_HESITATION = re.compile(r"(?:^|[.!] )(?:Actually|Wait|On second thoughts?),", re.MULTILINE)
# The reason for a FAIL may quote a PASS from the agent's work, in the middle of its sentence.
_PASS_AFTER_ALL = re.compile(
    r"\A[^\w\n]*PASS\b|\A.*(?:[-,.:;]|\b(?:rather|actually|so|mean|a))\W+PASS[^\w\n]*$|\bso this passes\W*\Z"
    r"|(?:\b[Ss]o (?:the|my) answer is|\b(?:It|This) should) PASS\W*$|(?:\A|\.{3})\s*[Ww]ait,",
    re.MULTILINE,
)


def takes_back_a_pass(text: str) -> bool:
    """The judge is told to write nothing after PASS, so a failure counts unless it is plainly no verdict."""
    text = re.sub(r"[*`]|\b_+|_+\b", "", text)
    if _FAILED_CRITERION.search(text) or _HESITATION.search(text):
        return True
    # A colon at the end of a line may introduce a quotation.
    for clause in _END_OF_A_CLAUSE.split(text.replace(":\n", " ")):
        for failure in _FAILURE.finditer(clause):
            if not _NO_VERDICT.search(clause[: failure.start()]):
                return True
    return False


def takes_back_a_fail(text: str) -> bool:
    """`text` starts with the rest of the vote's line, which may be empty."""
    return _PASS_AFTER_ALL.search(text) is not None
