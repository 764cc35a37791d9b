"""Users' text, YAML, Markdown and JSON files. Whatever is wrong with one raises `LoadError`."""

from __future__ import annotations

import codecs
import contextlib
import functools
import json
import os
import re
import stat
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from pytest_plugin_eval.errors import LoadError, Problem

if TYPE_CHECKING:
    import yaml
    from frontmatter.default_handlers import YAMLHandler

T = TypeVar("T")
Key = str | int
Severity = Literal["error", "warning"]

LIMIT_BYTES = 1024 * 1024

_QUOTE_IT = "put text that has any of `: # [ ] { } * & ! | > % @ \\` in single quotes"
_YAML_ADVICE = {
    "escape": "a backslash in double quotes starts an escape: use single quotes",
    "another document": "keep one YAML document in the file",
    "levels deep": "flatten it",
    "nesting depth": "flatten it",
    "aliases expand": "use fewer aliases",
    "characters are not allowed": "remove it, or write it as an escape in double quotes",
}


@dataclass(frozen=True, kw_only=True)
class Document:
    """A file's values, and the lines that they are on."""

    path: Path
    data: Any
    body: str = ""
    has_frontmatter: bool = False
    source: str = ""  # the text of `data`, padded so that its lines are the file's
    body_line: int | None = None

    def line_of(self, *keys: Key) -> int | None:
        """The line of the value under these keys, or of the nearest one above it that is written."""
        line, _ = self._find(keys)
        return line

    def comment_after(self, *keys: Key) -> str | None:
        """The `#…` that ends this unquoted value, which its author may have meant as part of it."""
        import yaml

        _, node = self._find(keys)
        if not isinstance(node, yaml.ScalarNode) or node.style:
            return None
        comment = re.match(r"[ \t]*(#[^\r\n]*)", self.source[node.end_mark.index :])
        return comment[1] if comment else None

    def repeated_keys(self, *keys: Key) -> list[str]:
        """The keys that are written more than once in the mapping under `keys`."""
        _, node = self._find(keys)
        pairs = node.value if node and node.tag.endswith(":map") else []
        return [key for key, count in Counter(label.value for label, _ in pairs).items() if count > 1]

    def problem(self, message: str, *keys: Key, severity: Severity = "error") -> Problem:
        return Problem(path=self.path, line=self.line_of(*keys), message=message, severity=severity)

    @overload
    def validate(self, model: type[T], *keys: Key) -> T: ...
    @overload
    def validate(self, model: object, *keys: Key) -> Any: ...
    def validate(self, model: object, *keys: Key) -> Any:
        """`data`, or the part of it under `keys`, as a pydantic model or any type that pydantic takes."""
        from pytest_plugin_eval.reading.validation import validate

        value = self.data
        for key in keys:
            value = value[key]
        return validate(model, value, lambda message, *inner: self.problem(message, *keys, *inner))

    def _find(self, keys: tuple[Key, ...]) -> tuple[int | None, yaml.Node | None]:
        node = self._tree
        line = node.start_mark.line + 1 if node else None
        for key in keys:
            if node is None:
                break
            label = None
            if node.tag.endswith(":map"):  # the last duplicate wins
                label, node = next((pair for pair in node.value[::-1] if pair[0].value == key), (None, None))
            elif node.tag.endswith(":seq") and isinstance(key, int) and key < len(node.value):
                label = node = node.value[key]
            else:
                node = None
            line = label.start_mark.line + 1 if label else line
        return line, node

    @functools.cached_property
    def _tree(self) -> yaml.Node | None:
        import yaml

        from pytest_plugin_eval.reading import core_yaml

        try:  # JSON is YAML too, but for its surrogate escapes
            return core_yaml.compose(re.sub(r"\\u[dD]", r"\\u0", self.source))
        except yaml.YAMLError:
            return None


def read_text(path: Path, *, limit_bytes: int = LIMIT_BYTES) -> str:
    """UTF-8, less any BOM. Line ends stay as they are."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a FIFO would block
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
            raise _error(path, f"is {kind}; put a regular file here")
        if status.st_size > limit_bytes:
            raise _error(path, f"has {status.st_size:,} bytes; shorten it to at most {limit_bytes:,}")
        with open(path, "rb", buffering=0) as file:
            content = file.readall()
    except FileNotFoundError:
        if path.is_symlink():
            raise _error(path, f"links to {os.readlink(path)}, which does not exist; mend the link") from None
        raise _error(path, "does not exist") from None
    except OSError as error:
        raise _error(path, f"cannot be read: {error.strerror}") from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:4]:
        raise _error(path, "is UTF-16 or binary; save it as UTF-8")
    return content.decode("utf-8-sig", errors="replace")


def text_or_nothing(path: Path) -> str:
    """For a look at a file that is not known to be ours, and so must cause no error."""
    try:
        return read_text(path)
    except LoadError:
        return ""


def read_yaml(path: Path) -> Document:
    """An empty file has `data` None."""
    text = read_text(path)
    return Document(path=path, data=_parse_yaml(text, path), source=text)


def read_json(path: Path, *, limit_bytes: int = LIMIT_BYTES) -> Document:
    text = read_text(path, limit_bytes=limit_bytes)
    try:
        return Document(path=path, data=json.loads(text), source=text)
    except json.JSONDecodeError as error:
        advice = "JSON takes double quotes only, no comments and no comma after the last item"
        advice = _pasting_advice(text, error.lineno) or advice
        message = f"not valid JSON at column {error.colno}: {error.msg}; {advice}"
        raise _error(path, message, error.lineno) from None
    except (RecursionError, ValueError):
        raise _error(path, "is nested too deeply, or has a number with thousands of digits") from None


def read_json_lines(path: Path) -> Document:
    """`data` is the list of the lines' values."""
    lines = read_text(path).split("\n")
    values = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                values.append(json.loads(line))
        except (RecursionError, ValueError):
            raise _error(path, "not valid JSON; write one whole JSON value on each line", number) from None
    source = "\n".join(f"- {line}" if line.strip() else "" for line in lines)
    return Document(path=path, data=values, source=source)


def read_markdown(path: Path) -> Document:
    """Frontmatter is optional. Blank lines may come before it, and only a line of `---` closes it."""
    text = read_text(path)
    opened = text.lstrip()
    if not _fences().detect(opened):
        return Document(path=path, data={}, body=opened.rstrip(), body_line=_line_at(text, opened))
    fence_line = _line_at(text, opened)
    try:
        header, rest = _fences().split(opened)
    except ValueError:
        message = "the frontmatter is never closed; end it with a line of only `---`"
        raise _error(path, message, fence_line) from None
    source = "\n" * (fence_line - 1) + header
    data = _parse_yaml(source, path)
    if not isinstance(data, dict | None):
        message = "the frontmatter must be `key: value` lines, with a space after each colon"
        raise _error(path, message, fence_line + 1)
    body = rest.lstrip()
    return Document(
        path=path,
        data=data or {},
        body=body.rstrip(),
        has_frontmatter=True,
        source=source,
        body_line=_line_at(text, body),
    )


@functools.cache
def _fences() -> YAMLHandler:
    from frontmatter.default_handlers import YAMLHandler

    # The handler's own pattern swallows blank lines, which would shift every line number.
    return YAMLHandler(fm_boundary=re.compile(r"(?<![^\r\n])-{3,}[ \t]*(?![^\r\n])"))


def _line_at(text: str, tail: str) -> int:
    return text.count("\n", 0, len(text) - len(tail)) + 1


def _parse_yaml(text: str, path: Path) -> Any:
    import yaml

    from pytest_plugin_eval.reading import core_yaml

    try:
        return core_yaml.load(text)
    except yaml.MarkedYAMLError as error:
        cause = " ".join(filter(None, [error.context, error.problem]))
        # An unclosed quote or bracket is only noticed further down.
        unclosed = any(word in cause for word in ("flow", "quoted scalar", "simple key"))
        mark = (unclosed and error.context_mark) or error.problem_mark
        line = min(mark.line, text.rstrip().count("\n")) + 1 if mark else 1
    except yaml.reader.ReaderError as error:
        cause, line = error.reason, text.encode().count(b"\n", 0, error.position) + 1
    if "Unicode character escape" in cause:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)  # JSON writes an emoji as two escapes, which libyaml refuses
    advice = next((advice for sign, advice in _YAML_ADVICE.items() if sign in cause), None)
    if advice is None and re.search(r"^ *\t", _around(text, line), re.MULTILINE):
        advice = "indent with spaces, not tabs"
    advice = advice or _pasting_advice(text, line) or f"check the indentation, and {_QUOTE_IT}"
    raise _error(path, f"not valid YAML: {cause}; {advice}", line)


def _pasting_advice(text: str, line: int) -> str | None:
    """For what comes along when text is copied from a chat or a web page."""
    if not text.strip():
        return "the file is empty: fill it in or remove it"
    if text.lstrip().startswith("```"):
        return "take out the ``` lines around it"
    return "replace the no-break space (U+00A0) with a plain one" if "\xa0" in _around(text, line) else None


def _around(text: str, line: int) -> str:
    return "\n".join(text.split("\n")[max(line - 2, 0) : line + 1])


def _error(path: Path, message: str, line: int | None = None) -> LoadError:
    return LoadError(Problem(path=path, line=line, message=message))
