"""Real cameras, and thin links, on loopback."""

import base64
import itertools
import json
import re
import socketserver
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import av

from tests.support.footage import FPS, blob_image, read_packets
from tests.support.servers import PATIENCE_SECONDS, free_port

PASSWORD = "hunter2secret"


def still(_index):
    return blob_image(0)


class Recording:
    """A file for a camera to play over and over. `payloads` replace its packets' bytes."""

    def __init__(self, path, payloads=None):
        self._path, self._payloads = path, payloads

    def packets(self, output):
        with av.open(str(self._path)) as file:
            original = file.streams.video[0]
            stream, rate = output.add_stream_from_template(original), original.guessed_rate
            stored = [packet for packet in file.demux(original) if packet.size]
            pairs = zip(stored, self._payloads or map(bytes, stored), strict=True)
            for index, (source, data) in enumerate(itertools.cycle(pairs)):
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 90_000), source.is_keyframe
                packet.dts = round(index / rate * 90_000)
                packet.pts = packet.dts + round((source.pts - source.dts) * source.time_base * 90_000)
                yield packet


class Camera:
    """A mediamtx that asks for a password, and a thread that keeps publishing blobs, or a recording, to it."""

    def __init__(
        self, folder, port=None, picture=still, recording=None, password=PASSWORD, transport="tcp", **more_settings
    ):
        port, self._picture = port or free_port(), picture
        self._packets, self._transport = recording.packets if recording else self._encode, transport
        self.url, self._escaped_url = (
            f"rtsp://viewer:{text}@127.0.0.1:{port}/door" for text in (password, quote(password))
        )
        user = {"user": "viewer", "pass": password, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": [transport], "authInternalUsers": [user]}
        even_port = free_port() // 2 * 2
        settings |= {"rtpAddress": f"127.0.0.1:{even_port}", "rtcpAddress": f"127.0.0.1:{even_port + 1}"}
        settings |= {"paths": {"door": {}}, "logLevel": "error"} | more_settings
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._settings = folder / f"{port}.yml"
        self._settings.write_text(json.dumps(settings))
        self._ended, self.is_on_air = threading.Event(), threading.Event()
        self.start()
        self._publisher = threading.Thread(target=self._keep_publishing, daemon=True)
        self._publisher.start()
        assert self.is_on_air.wait(PATIENCE_SECONDS)

    def start(self):
        self.process = subprocess.Popen(["mediamtx", self._settings], cwd=self._settings.parent)

    def drop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self._ended.set()
        self.drop()
        self._publisher.join()

    def _keep_publishing(self):
        while not self._ended.wait(0.2):
            options = {"rtsp_transport": self._transport}
            with suppress(av.FFmpegError), av.open(self._escaped_url, "w", "rtsp", options) as output:
                started = None
                for packet in self._packets(output):
                    started = started or time.monotonic()
                    if self._ended.wait(started + float(packet.dts * packet.time_base) - time.monotonic()):
                        break
                    output.mux(packet)
                    self.is_on_air.set()

    def _encode(self, output):
        video = output.add_stream("h264", FPS, options={"preset": "ultrafast", "tune": "zerolatency", "g": "5"})
        video.codec_context.width, video.codec_context.height = 320, 240
        for index in itertools.count():
            picture = av.VideoFrame.from_ndarray(self._picture(index), format="bgr24")
            picture.pts = index
            yield from video.encode(picture)


@contextmanager
def mjpeg_camera(files, hangs=False):
    """A URL that serves these JPEG files over and over, and the Authorization header of each request for it.

    One that hangs serves them once, and then only blank lines, which keep the connection alive.
    """
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
    requests, parts, closed = [], [head % len(file) + file for file in files], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers["Authorization"])
            is_known = requests[-1] == "Basic " + base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
            self.send_response(200 if is_known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for part in itertools.chain(parts, itertools.cycle([b""] if hangs else parts)) if is_known else ():
                    self.wfile.write(part + b"\r\n")
                    if closed.wait(1 / FPS):
                        break

        def log_message(self, *_message):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://viewer:{PASSWORD}@127.0.0.1:{server.server_port}/video", requests
        finally:
            closed.set()
            server.shutdown()


class DirectCamera(socketserver.ThreadingTCPServer):
    """An RTSP server with the faults that mediamtx would mend. Each viewer gets an MPEG-TS file from packet `start` on.

    `clock` turns a packet's place and timestamp, in seconds, into its RTP timestamp. Unless the camera `describes` its
    video, the SDP has no parameter sets.
    """

    daemon_threads = True

    def __init__(self, path, start=0, clock=lambda _sent, stamp: stamp, describes=True):
        with av.open(str(path)) as file:
            decoder = file.streams.video[0].codec_context
            self.is_h264, self.sets = decoder.name == "h264", _units(decoder.extradata) if describes else []
        self.packets, self.clock, self.closed = read_packets(path)[start:], clock, threading.Event()
        super().__init__(("127.0.0.1", 0), _Viewer)
        self.url = f"rtsp://127.0.0.1:{self.server_address[1]}/door"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_exception):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def description(self):
        texts = [base64.b64encode(unit).decode() for unit in self.sets]
        if self.is_h264:
            sets = f"sprop-parameter-sets={','.join(texts)}"
        else:
            sets = ";".join(f"sprop-{name}={text}" for name, text in zip(("vps", "sps", "pps"), texts, strict=False))
        lines = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=door", "t=0 0", "m=video 0 RTP/AVP 96", "a=control:video"]
        lines += [f"a=rtpmap:96 H26{4 if self.is_h264 else 5}/90000", *([f"a=fmtp:96 {sets}"] if texts else [])]
        return "".join(f"{line}\r\n" for line in lines)


def _units(data):
    return [unit.rstrip(b"\0") for unit in data.split(b"\0\0\1")[1:]]


class _Viewer(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            while request := b"".join(iter(self.rfile.readline, b"\r\n") if self.rfile.peek(1) else ()).decode():
                body = self.server.description() if request.startswith("DESCRIBE") else ""
                status = "461 Unsupported Transport" if "client_port" in request else "200 OK"
                headers = [re.search(r"CSeq: \d+", request)[0], "Session: 1", f"Content-Length: {len(body)}"]
                headers += ["Transport: RTP/AVP/TCP;interleaved=0-1"] if request.startswith("SETUP") else []
                self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *headers, "", body]).encode())
                if request.startswith("PLAY"):
                    return self._play(self.server)
        return None

    def _play(self, camera):
        numbers, started = itertools.count(), time.monotonic()
        for index, packet in enumerate(camera.packets):
            if camera.closed.wait(started + index / FPS - time.monotonic()):
                return
            stamp = round(camera.clock(index / FPS, float(packet.pts * packet.time_base)) * 90_000) % 2**32
            units = _units(bytes(packet))
            for unit in units:  # Each is small enough to go whole.
                header = struct.pack(">BBHII", 0x80, 96 | 0x80 * (unit is units[-1]), next(numbers) % 2**16, stamp, 1)
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(header) + len(unit)) + header + unit)
        camera.closed.wait()
