"""A proxy between nodeprobe and the Docker engine that injects failures."""

import contextlib
import os
import socket
import threading


class Relay:
    def __init__(self, path, engine):
        self.path = str(path)
        self.cut_at = None  # bytes: the next reply that holds them ends in their middle
        self.flowing = threading.Event()
        self.flowing.set()
        self.stalled_requests = ()  # bytes: a reply to one that holds them stops after its headers
        self.requests = []
        self._stalled = set()
        self._engine = engine
        self._sockets = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def open(self):
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self.path)
        listener.listen()
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        return self

    def close(self):
        self.flowing.set()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
        while self._sockets:
            _end(self._sockets.pop())

    def stall(self, part, for_good=False):
        """Silences the replies to requests that hold `part`: the open ones, or later ones too."""
        self.stalled_requests = (part,) if for_good else ()
        self._stalled |= {client for client, request in list(self.requests) if part in request}

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client, engine = listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, engine]
                engine.connect(self._engine)
                for pair in ((client, engine), (engine, client)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                if data.startswith(b"GET "):
                    self.requests.append((source, data))
                    if any(part in data for part in self.stalled_requests):
                        self._stalled.add(source)
                elif sink in self._stalled:
                    headers, end, _ = data.partition(b"\r\n\r\n")
                    data = headers + end if data.startswith(b"HTTP/") else b""
                if (marker := self.cut_at) and marker in data:
                    self.cut_at = None
                    sink.sendall(data[: data.index(marker) + len(marker) // 2])
                    break
                sink.sendall(data)
        _end(source)
        if sink not in self._stalled:
            _end(sink)


def _end(connection):
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
