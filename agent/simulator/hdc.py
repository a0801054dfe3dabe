#!/usr/bin/env python3
"""A stand-in for the `hdc` program, for tools that start it instead of speaking to its server.

usage: hdc.py [-t SERIAL] COMMAND...

This script relays one command to the simulator at HDC_SERVER_HOST and HDC_SERVER_PORT, which
`harmonyrun simulate` prints. Like hdc, it prints a failure and still exits with 0.
"""

import os
import socket
import sys
from collections.abc import Iterator

BANNER = b"OHOS HDC"
HANDSHAKE_BYTES = 44
SERVER_COMMANDS = (["list"], ["tconn"], ["checkserver"], ["fport", "ls"])


def frames(server: socket.socket) -> Iterator[bytes]:
    with server.makefile("rb") as stream:
        while length := stream.read(4):
            yield stream.read(int.from_bytes(length, "big"))


def request(key: str, command: str) -> Iterator[bytes]:
    host, port = os.environ.get("HDC_SERVER_HOST", "127.0.0.1"), os.environ.get("HDC_SERVER_PORT")
    # With a default port, this could reach a real phone.
    if not port:
        sys.exit("Set HDC_SERVER_PORT to the one that `harmonyrun simulate` prints.")
    with socket.create_connection((host, int(port))) as server:
        answer = frames(server)
        if not next(answer, b"").startswith(BANNER):
            sys.exit(f"{host}:{port} is not an hdc server.")
        bodies = (BANNER + bytes(4) + key.encode()).ljust(HANDSHAKE_BYTES, b"\0"), command.encode() + b"\0"
        server.sendall(b"".join(len(body).to_bytes(4, "big") + body for body in bodies))
        yield from answer


def command_line(words: list[str]) -> str:
    """Joins the words as hdc does. It quotes a word that has a space, and adds the working folder."""
    if words[0] == "file":
        words = [*words[:2], "-cwd", os.getcwd(), *words[2:]]
    elif words[0] == "install":
        words = ["install", "-cwd", os.getcwd(), *words[1:]]
    return " ".join(f'"{word}"' if " " in word else word for word in words)


def main(words: list[str]) -> None:
    key = "any"
    if words[:1] == ["-t"] and len(words) > 1:
        key, words = words[1], words[2:]
    if not words:
        sys.exit(__doc__)
    if words in (["-v"], ["version"], ["checkserver"]):
        # The version follows a command number of two bytes.
        print(next(request("", "checkserver"))[2:].decode())
        return
    if any(words[: len(start)] == start for start in SERVER_COMMANDS):
        key = ""
    for frame in request(key, command_line(words)):
        sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"[Fail]Connect server failed: {error}")
