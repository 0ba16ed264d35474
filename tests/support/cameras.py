"""A real RTSP camera on loopback."""

import itertools
import json
import subprocess
import threading
from contextlib import suppress

import av

from tests.support.footage import FPS, blob_image
from tests.support.servers import PATIENCE_SECONDS, free_port

PASSWORD = "hunter2secret"


def still(_index):
    return blob_image(0)


class Camera:
    """A mediamtx that asks for a password, and a thread that keeps publishing blobs to it."""

    def __init__(self, folder, port=None, picture=still, **more_settings):
        port, self._picture = port or free_port(), picture
        self.url = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/door"
        user = {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        settings |= {"paths": {"door": {}}, "logLevel": "error"} | more_settings
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._settings = folder / f"{port}.yml"
        self._settings.write_text(json.dumps(settings))
        self._ended, self.is_on_air = threading.Event(), threading.Event()
        self.start()
        self._publisher = threading.Thread(target=self._keep_publishing)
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
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
                video = output.add_stream("h264", FPS, options={"preset": "ultrafast", "tune": "zerolatency", "g": "5"})
                video.codec_context.width, video.codec_context.height = 320, 240
                for index in itertools.takewhile(lambda _: not self._ended.wait(1 / FPS), itertools.count()):
                    picture = av.VideoFrame.from_ndarray(self._picture(index), format="bgr24")
                    picture.pts = index
                    output.mux(video.encode(picture))
                    self.is_on_air.set()
