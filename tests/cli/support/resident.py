"""Launches of the program that stay, and take one command after another. Starting CUDA and NCCL would otherwise take
most of the GPU tests' time."""

import atexit
import os
import socket
import subprocess
import tempfile
from pathlib import Path


class Resident:
    def __init__(self, line, environment, ranks, time_limit):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"{self._folder.name}/socket")
            listener.listen()
            listener.settimeout(time_limit)
            self._process = subprocess.Popen([*line, self._folder.name], env=environment, stdin=subprocess.DEVNULL)
            self._ranks = [listener.accept()[0] for _ in range(ranks)]
        for connection in self._ranks:
            connection.settimeout(time_limit)
        atexit.register(self.close)

    def run(self, folder, words):
        """The exit status, and the two streams. A launch that dies or hangs is an OSError."""
        for path in self._streams:
            path.write_bytes(b"")
        for connection in self._ranks:
            connection.send(b"".join(os.fsencode(word) + b"\0" for word in (folder, *words)))
        statuses = {connection.recv(1) for connection in self._ranks}
        stdout, stderr = (path.read_text() for path in self._streams)
        if len(statuses) > 1 or b"" in statuses:
            raise OSError(f"the ranks ended with {statuses}\n{stderr}")
        return ord(statuses.pop()), stdout, stderr

    def close(self):
        for connection in self._ranks:
            connection.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._folder.cleanup()
