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
        if comment is None:
            return None
        return comment[1]

    def repeated_keys(self, *keys: Key) -> list[str]:
        """The keys that are written more than once in the mapping under `keys`."""
        _, node = self._find(keys)
        if node is None or not node.tag.endswith(":map"):
            return []
        counts = Counter(label.value for label, _ in node.value)
        return [key for key, count in counts.items() if count > 1]

    def problem(self, message: str, *keys: Key, severity: Severity = "error") -> Problem:
        """A problem at the line of the value under these keys."""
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
        """The node under these keys, if there is one, and the line of the last key that is written."""
        node = self._tree
        if node is None:
            return None, None
        line = node.start_mark.line + 1
        for key in keys:
            child = _child(node, key)
            if child is None:
                return line, None
            label, node = child
            line = label.start_mark.line + 1
        return line, node

    @functools.cached_property
    def _tree(self) -> yaml.Node | None:
        import yaml

        from pytest_plugin_eval.reading import core_yaml

        try:  # JSON is YAML too, but for its surrogate escapes
            return core_yaml.compose(re.sub(r"\\u[dD]", r"\\u0", self.source))
        except yaml.YAMLError:
            return None


def _child(node: yaml.Node, key: Key) -> tuple[yaml.Node, yaml.Node] | None:
    """The nodes of a key and of its value. An item of a list is both."""
    if node.tag.endswith(":map"):
        for label, value in reversed(node.value):  # the last duplicate wins
            if label.value == key:
                return label, value
    elif node.tag.endswith(":seq") and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    return None


def read_text(path: Path, *, limit_bytes: int = LIMIT_BYTES) -> str:
    """Read a file as UTF-8, without any BOM. Line ends stay as they are."""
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
    return content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")


def text_or_nothing(path: Path) -> str:
    """The file's text, or "" if it cannot be read. For a file that may not be meant for us."""
    if not os.path.isfile(path):  # as most are not, and wording an error takes far longer
        return ""
    try:
        return read_text(path)
    except LoadError:
        return ""


def read_yaml(path: Path) -> Document:
    """Parse a YAML file. For an empty file, `data` is None."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> Document:
    """Parse the text of the YAML file at `path`."""
    return Document(path=path, data=_parse_yaml(text, path), source=text)


def read_json(path: Path, *, limit_bytes: int = LIMIT_BYTES) -> Document:
    """Parse a JSON file."""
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
    """Parse a file with one JSON value on each line. `data` is the list of the values."""
    lines = read_text(path).split("\n")
    values = []
    as_yaml = []  # the same values as a YAML list, from which their lines can be found
    for number, line in enumerate(lines, 1):
        if not line.strip():
            as_yaml.append("")
            continue
        as_yaml.append(f"- {line}")
        try:
            values.append(json.loads(line))
        except (RecursionError, ValueError):
            raise _error(path, "not valid JSON; write one whole JSON value on each line", number) from None
    return Document(path=path, data=values, source="\n".join(as_yaml))


def read_markdown(path: Path) -> Document:
    """Split a Markdown file into its frontmatter (`data`) and its `body`.

    Frontmatter is optional. Blank lines may come before it, and only a line of `---` closes it.
    """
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
    """The line of `text` on which its end, `tail`, begins."""
    return text.count("\n", 0, len(text) - len(tail)) + 1


def _parse_yaml(text: str, path: Path) -> Any:
    import yaml

    from pytest_plugin_eval.reading import core_yaml

    try:
        return core_yaml.load(text)
    except yaml.MarkedYAMLError as error:
        cause = " ".join(filter(None, [error.context, error.problem]))
        line = _line_of_mistake(error, cause, text)
    except yaml.reader.ReaderError as error:
        cause, line = error.reason, text.encode().count(b"\n", 0, error.position) + 1
    if "Unicode character escape" in cause:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)  # JSON writes an emoji as two escapes, which libyaml refuses
    raise _error(path, f"not valid YAML: {cause}; {_yaml_advice(cause, text, line)}", line)


def _line_of_mistake(error: yaml.MarkedYAMLError, cause: str, text: str) -> int:
    mark = error.problem_mark
    # An unclosed quote or bracket is only noticed further down, so point to where it opens.
    if error.context_mark and re.search("flow|quoted scalar|simple key", cause):
        mark = error.context_mark
    if mark is None:
        return 1
    return min(mark.line, text.rstrip().count("\n")) + 1


def _yaml_advice(cause: str, text: str, line: int) -> str:
    for sign, advice in _YAML_ADVICE.items():
        if sign in cause:
            return advice
    if re.search(r"^ *\t", _around(text, line), re.MULTILINE):
        return "indent with spaces, not tabs"
    return _pasting_advice(text, line) or f"check the indentation, and {_QUOTE_IT}"


def _pasting_advice(text: str, line: int) -> str | None:
    """Advice on what comes along when a file is copied or pasted, if that is the cause."""
    if not text.strip():
        return "the file is empty: fill it in or remove it"
    if text.lstrip().startswith("```"):
        return "take out the ``` lines around it"
    if re.fullmatch(r"[\w./-]+\.(json|ya?ml)", text.strip()):
        return "it holds only a path, as a link does that was saved as text: restore the link, or remove it"
    if "\xa0" in _around(text, line):
        return "replace the no-break space (U+00A0) with a plain one"
    return None


def _around(text: str, line: int) -> str:
    return "\n".join(text.split("\n")[max(line - 2, 0) : line + 1])


def _error(path: Path, message: str, line: int | None = None) -> LoadError:
    return LoadError(Problem(path=path, line=line, message=message))
