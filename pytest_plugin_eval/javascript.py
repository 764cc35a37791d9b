"""Regexes and JSON as JavaScript has them, since suites are written against that."""

from __future__ import annotations

import atexit
import functools
import json
import threading
import warnings
from typing import TYPE_CHECKING, Any

from pytest_plugin_eval.errors import UserError

if TYPE_CHECKING:
    from py_mini_racer import MiniRacer

REGEX_LIMIT_SECONDS = 5
_LARGE_TEXT_CHARACTERS = 500_000
_SHORT_TEXT_CHARACTERS = 1000

_FUNCTIONS = """
function compile(pattern, flags) {
  try { new RegExp(pattern, flags); return null } catch (error) { return error.message }
}
function search(pattern, flags, text) {
  const match = new RegExp(pattern, flags).exec(text)
  return match && match[0].slice(0, 200)
}
function count(pattern, flags, text) {
  let found = 0
  for (const _ of text.matchAll(new RegExp(pattern, flags.includes("g") ? flags : flags + "g"))) found++
  return found
}
function compact(source) { return JSON.stringify(JSON.parse(source)) }
function dispatch(json) {
  const [name, ...given] = JSON.parse(json)
  return JSON.stringify(globalThis[name](...given))
}
"""
_lock = threading.Lock()


class RegexError(UserError):
    """A pattern did not compile, or ran past its time limit."""


@functools.lru_cache(maxsize=1024)
def regex_error(pattern: str, flags: str = "") -> str | None:
    """Why the pattern does not compile, if it does not."""
    message: str | None = _call("compile", pattern, flags)
    return message


def search(pattern: str, text: str, flags: str = "") -> str | None:
    """The start of the first match, which may be empty; None without one."""
    if len(text) <= _SHORT_TEXT_CHARACTERS:
        return _remembered_search(pattern, text, flags)
    return _search(pattern, text, flags)


def _search(pattern: str, text: str, flags: str) -> str | None:
    match: str | None = _match("search", pattern, flags, text)
    return match


# A trip to V8's thread is slow, and every case tries its patterns on an empty reply.
_remembered_search = functools.lru_cache(maxsize=1024)(_search)


def count(pattern: str, text: str, flags: str = "") -> int:
    """How many times the pattern matches."""
    return int(_match("count", pattern, flags, text))


def compact(source: str) -> str:
    """JSON text as `JSON.stringify` would write it again: its numbers, key order and escapes."""
    return str(_call("compact", source))


def _match(function: str, pattern: str, flags: str, text: str) -> Any:
    message = regex_error(pattern, flags)
    if message:
        raise RegexError(message)
    # Only now, so that `_engine` is the first to import the package.
    from py_mini_racer import JSEvalException, JSTimeoutException

    try:
        return _call(function, pattern, flags, text, timeout_seconds=REGEX_LIMIT_SECONDS)
    except JSTimeoutException:
        raise RegexError(
            f"/{pattern}/ was still matching after {REGEX_LIMIT_SECONDS} s; "
            "take out nested repeats such as (a+)+"
        ) from None
    except JSEvalException as error:
        raise RegexError(f"/{pattern}/ could not be matched: {str(error).splitlines()[0]}") from None


def _call(function: str, *arguments: str, timeout_seconds: float | None = None) -> Any:
    with _lock:  # so that waiting for another thread's pattern does not count as this one's time
        request = json.dumps([function, *arguments])  # JSON carries any text whole
        # As source it takes one trip to V8's thread instead of several, but more memory.
        if len(request) <= _SHORT_TEXT_CHARACTERS:
            answer: Any = _engine().eval(f"dispatch({json.dumps(request)})", timeout_sec=timeout_seconds)
        else:
            answer = _dispatcher()(request, timeout_sec=timeout_seconds)
        if sum(map(len, arguments)) > _LARGE_TEXT_CHARACTERS:
            _engine().low_memory_notification()  # else V8 keeps its copies of several
        return json.loads(answer)


@functools.cache
def _dispatcher() -> Any:
    return _engine().eval("dispatch")


@functools.cache
def _engine() -> MiniRacer:
    """Start V8, once for the process."""
    # V8 reserves terabytes of address space and aborts the process when it cannot.
    if _address_space_is_limited():
        raise UserError("the JavaScript regex engine cannot start under `ulimit -v`; run without that limit")
    with warnings.catch_warnings():
        # From Python 3.14 its ctypes structures warn, which a project may have made an error.
        warnings.simplefilter("ignore", DeprecationWarning)
        from py_mini_racer import MiniRacer

    class Engine(MiniRacer):
        def __del__(self) -> None:
            """Do nothing. It was closed at exit, and MiniRacer's own can fail once modules are torn down."""

    engine = Engine()
    atexit.register(engine.close)
    atexit.register(_dispatcher.cache_clear)  # runs first: its handle must be freed while V8 is open
    engine.eval(_FUNCTIONS)
    return engine


def _address_space_is_limited() -> bool:
    try:
        import resource
    except ImportError:  # Windows
        return False
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
