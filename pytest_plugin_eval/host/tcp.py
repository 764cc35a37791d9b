"""What Linux has counted on the TCP connections of some processes. It shows no content."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# The layouts are those of sock_diag(7), and of `tcp_info` in linux/tcp.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST_ALL = 0x301
_ESTABLISHED = 1 << 1
_INET_DIAG_INFO = 2
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_REQUEST = struct.Struct("=BBBxI48x")  # family, protocol, extensions, states
_SOCKET = struct.Struct("=68xI")  # inode
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_INFO = struct.Struct("=44xI4xI72xQ20xI")  # ms since sending, ms since receiving, bytes in, segments out


class Counters(NamedTuple):
    """One connection at one moment. Times are in seconds since the epoch."""

    segments_sent: int
    bytes_received: int
    sent_at: float
    received_at: float


def connections_of(pids: Iterable[str]) -> dict[int, Counters]:
    """The open connections of these processes, by inode. Empty where the system does not tell."""
    found = {}
    with contextlib.suppress(OSError, struct.error):
        inodes = set(_socket_inodes(pids))
        for family in (socket.AF_INET, socket.AF_INET6) if inodes else ():
            for message in _established(family):
                [inode] = _SOCKET.unpack_from(message)
                if inode in inodes:
                    found[inode] = _counters(message[_SOCKET.size :])
    return found


def _socket_inodes(pids: Iterable[str]) -> Iterator[int]:
    for pid in pids:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:  # it may have ended
            for entry in entries:
                with contextlib.suppress(OSError):
                    kind, _, inode = os.readlink(entry.path).partition(":")
                    if kind == "socket":
                        yield int(inode.strip("[]"))


def _established(family: int) -> Iterator[bytes]:
    if sys.platform != "linux":
        return
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(1)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _REQUEST_ALL) + request)
        while data := kernel.recv(1 << 16):
            while data:
                length, kind, _ = _HEADER.unpack_from(data)
                if kind != _SOCK_DIAG_BY_FAMILY:  # the end of the list, or an error
                    return
                yield data[_HEADER.size : length]
                data = data[_aligned(length) :]


def _counters(attributes: bytes) -> Counters:
    while True:
        length, kind = _ATTRIBUTE.unpack_from(attributes)
        if kind == _INET_DIAG_INFO:
            break
        attributes = attributes[_aligned(length) :]
    since_sent_ms, since_received_ms, received, sent = _INFO.unpack(
        attributes[_ATTRIBUTE.size : length][: _INFO.size]
    )
    now = time.time()
    return Counters(sent, received, now - since_sent_ms / 1000, now - since_received_ms / 1000)


def _aligned(length: int) -> int:
    return (length + 3) // 4 * 4
