"""YAML 1.2 with the core schema, on PyYAML's C parser, giving the values that JavaScript would."""

from __future__ import annotations

import functools
import json
import re
from typing import Any

import yaml
from yaml.constructor import ConstructorError, SafeConstructor

MAX_DEPTH = 100
MAX_ALIASED_CHARACTERS = 1_000_000

_TAG = "tag:yaml.org,2002:"
_SURROGATE_PAIR = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_PLAIN_SCALARS = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+", "-+0123456789"),
    "float": (
        r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        "-+.0123456789",
    ),
    "merge": (r"<<", "<"),
}


def load(text: str) -> Any:
    """Parse the text. Raises `yaml.YAMLError` if it is invalid, or past a limit on nesting or aliases."""
    if "<<" in text or "!" in text:  # a merge changes the nodes, so these must not be shared
        node = _compose(text)
    else:
        node = compose(text)
    if node is None:
        return None
    return _Constructor().construct_document(node)


@functools.lru_cache(maxsize=32)  # a file's lines are looked up soon after it is loaded
def compose(text: str) -> yaml.Node | None:
    """Parse the text into a tree of nodes, which know the line that each value is on."""
    return _compose(text)


def _compose(text: str) -> yaml.Node | None:
    text = _join_surrogates(text)
    _check_limits(text)
    node: yaml.Node | None = yaml.compose(text, _Loader)
    return node


def number(text: str) -> int | float:
    """Parse a number. `2.0` gives an integer, since JavaScript has only one kind of number."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _join_surrogates(text: str) -> str:
    """Rewrite each pair of surrogate escapes in double quotes as one escape.

    JSON writes an emoji as such a pair, which the C parser refuses.
    """
    if not _SURROGATE_PAIR.search(text):
        return text

    def join(escape: re.Match[str]) -> str:
        if len(escape[0]) == 2:
            return escape[0]
        character = json.loads(f'"{escape[0]}"')
        return f"\\U{ord(character):08x}"

    parts, done = [], 0
    for token in yaml.scan(_SURROGATE_PAIR.sub(r"\\u0000\\u0000", text), _Loader):
        if isinstance(token, yaml.ScalarToken) and token.style == '"' and token.start_mark and token.end_mark:
            start, end = token.start_mark.index, token.end_mark.index
            parts += [text[done:start], re.sub(rf"{_SURROGATE_PAIR.pattern}|\\.", join, text[start:end])]
            done = end
    return "".join([*parts, text[done:]])


def _check_limits(text: str) -> None:
    """Refuse text that is nested too deeply, or whose aliases expand too far.

    This reads the parser's events, since the C composer recurses without a limit.
    """
    if "*" not in text and sum(map(text.count, "[{-:?")) <= MAX_DEPTH // 2:
        return
    anchored: dict[str | None, tuple[int, int]] = {}  # size and height, with aliases expanded
    parents: list[tuple[str | None, int, int]] = [(None, 0, 0)]
    aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append((event.anchor, 1, 1))
            anchor, size, height = None, 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, height = parents.pop()
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size, height = event.anchor, 1 + len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise _refusal(f"found the alias *{event.anchor} with no finished anchor before it", event)
            anchor, (size, height) = None, anchored[event.anchor]
            aliased += size
        else:
            continue
        if aliased > MAX_ALIASED_CHARACTERS:
            raise _refusal(f"aliases expand to over {MAX_ALIASED_CHARACTERS:,} characters", event)
        if len(parents) - 1 + height > MAX_DEPTH:
            raise _refusal(f"nested over {MAX_DEPTH} levels deep", event)
        anchored[anchor] = (size, height)
        parent, parent_size, parent_height = parents[-1]
        parents[-1] = (parent, parent_size + size, max(parent_height, height + 1))


def _refusal(message: str, place: Any) -> yaml.YAMLError:
    return ConstructorError(problem=message, problem_mark=place.start_mark)


class _Loader(yaml.CSafeLoader):
    """Turns text into nodes."""


class _Constructor(SafeConstructor):
    """Turns nodes into values."""

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> dict[Any, Any]:
        """Build a mapping whose keys are text, as those of a JavaScript object are."""
        if not isinstance(node, yaml.MappingNode):
            raise _refusal("expected a mapping", node)
        self.flatten_mapping(node)
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("found a list or mapping used as a key", key)
            mapping[key.value] = self.construct_object(value, deep)
        return mapping

    def construct_number(self, node: yaml.ScalarNode) -> int | float:
        text = str(self.construct_scalar(node)).lower()
        try:
            if text.startswith(("0x", "0o")):
                return number(str(int(text, 0)))
            return number(text.replace(".inf", "inf").replace(".nan", "nan"))
        except ValueError:
            raise _refusal("expected a number", node) from None

    def construct_boolean(self, node: yaml.ScalarNode) -> bool:
        return str(self.construct_scalar(node)).lower() == "true"


_Loader.yaml_implicit_resolvers = {}  # in place of YAML 1.1's
for _kind, (_pattern, _first) in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), list(_first))
_Constructor.yaml_constructors = {
    _TAG + "null": SafeConstructor.construct_yaml_null,
    _TAG + "bool": _Constructor.construct_boolean,
    _TAG + "int": _Constructor.construct_number,
    _TAG + "float": _Constructor.construct_number,
    _TAG + "str": SafeConstructor.construct_yaml_str,
    _TAG + "merge": SafeConstructor.construct_yaml_str,
    _TAG + "seq": SafeConstructor.construct_yaml_seq,
    _TAG + "map": SafeConstructor.construct_yaml_map,
    None: SafeConstructor.construct_undefined,
}
