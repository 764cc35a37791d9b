"""A small program that runs one command at a time and lets nothing that it started live on.

It is a process of its own so that it can still clean up after its parent has been killed.
`supervisor.py` starts it and speaks to it over standard input, which is a socket.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import sys

RUN = b"R"
STOP = b"S"
LENGTH_BYTES = 8
_PR_SET_CHILD_SUBREAPER = 36


def main(folder: str) -> None:
    if sys.platform == "linux":
        import ctypes

        # Orphans become our children instead of init's, even after setsid().
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    parent = socket.socket(fileno=0)
    wakeup, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # only the parent's end is a reason to leave
    with contextlib.suppress(ConnectionError):
        while True:
            order, streams, _, _ = socket.recv_fds(parent, 1, 3)
            if not order:
                break
            if order == RUN:
                parent.sendall(json.dumps(_run(parent, wakeup, streams)).encode() + b"\n")
    remove_tree(folder)


def _run(parent: socket.socket, wakeup: socket.socket, streams: list[int]) -> dict[str, object]:
    length = int.from_bytes(parent.recv(LENGTH_BYTES, socket.MSG_WAITALL))
    command = json.loads(parent.recv(length, socket.MSG_WAITALL))
    try:
        os.chdir(command["cwd"])
        for stream in streams:
            os.set_inheritable(stream, False)
        pid = os.posix_spawnp(
            command["argv"][0],
            command["argv"],
            command["env"],
            file_actions=[(os.POSIX_SPAWN_DUP2, stream, target) for target, stream in enumerate(streams)],
            setpgroup=0,  # not `setsid`, which conda and uv builds lack; our own session has no terminal
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except (OSError, ValueError) as error:
        return {"error": f"could not start {command['argv'][0]}: {error}"}
    finally:
        for stream in streams:
            os.close(stream)
    returncode = None
    while returncode is None and parent not in select.select([parent, wakeup], [], [])[0]:
        wakeup.recv(4096)
        returncode = _reap()[1].get(pid)
    return {"returncode": returncode, "survivors": _end_all(pid)}


def _reap() -> tuple[bool, dict[int, int]]:
    """Whether any child is left, and the exit code of each that has ended."""
    ended = {}
    try:
        while (status := os.waitpid(-1, os.WNOHANG))[0]:
            ended[status[0]] = os.waitstatus_to_exitcode(status[1])
    except ChildProcessError:
        return False, ended
    return True, ended


def _end_all(leader: int) -> list[str]:
    """Kill all that is left, and name what the command itself had started."""
    _signal_group(leader, signal.SIGSTOP)  # at once: it must send no further request
    names = {}
    while _reap()[0]:
        import psutil

        left = psutil.Process().children(recursive=True)
        for process in left:
            with contextlib.suppress(psutil.Error):
                if process.pid != leader and process.status() != psutil.STATUS_ZOMBIE:
                    names[process.pid] = process.name()
                process.kill()
        select.select([], [], [], 0.002)
    _signal_group(leader, signal.SIGKILL)  # for systems where orphans do not come back to us
    return sorted(set(names.values()))


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, number)


def remove_tree(folder: str | os.PathLike[str]) -> None:
    """Remove a folder, even where a run took write permission away."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
