"""A thin or broken network, on loopback."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """A TCP relay to a port on loopback. It counts bytes, limits the upload's rate, and can be cut or stalled."""

    def __init__(self, port, bytes_a_second=None):
        self.uploaded = self.downloaded = 0
        self._port, self._bytes_a_second = port, bytes_a_second
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._cut_until, self._stalled_until = [], 0.0, 0.0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, seconds):
        self._cut_until = time.monotonic() + seconds
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def stall(self, seconds):
        self._stalled_until = time.monotonic() + seconds

    def close(self):
        self._sockets.append(self._listener)
        self.cut(0)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if time.monotonic() < self._cut_until:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += near, far
                for ends in ((near, far, True), (far, near, False)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, target, is_upload):
        with suppress(OSError):
            while data := source.recv(4096 if self._bytes_a_second else 2**16):
                time.sleep(max(0, self._stalled_until - time.monotonic()))
                if is_upload:
                    self.uploaded += len(data)
                    time.sleep(len(data) / self._bytes_a_second if self._bytes_a_second else 0)
                else:
                    self.downloaded += len(data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
