"""Describes an archive or a PDF without the time at which it was made, which differs in each replay."""

from __future__ import annotations

import io
import re
import zipfile

_TIME_OF_AN_OFFICE_FILE = "docProps/core.xml"
_TIME_OR_ID_IN_A_PDF = re.compile(rb"\(D:\d{14}[^()]{0,9}\)|/ID\s*\[\s*<\w+>\s*<\w+>\s*\]")
SUFFIXES = (".zip", ".skill", ".jar", ".whl", ".epub", ".xlsx", ".docx", ".pptx", ".pdf")


def without_its_time(content: bytes) -> str:
    if content.startswith(b"%PDF"):
        return _TIME_OR_ID_IN_A_PDF.sub(b"", content).decode("latin-1")
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return content.decode("latin-1")
    kept = [each for each in members if each.filename != _TIME_OF_AN_OFFICE_FILE]
    return repr(sorted((each.filename, each.file_size, each.CRC) for each in kept))
