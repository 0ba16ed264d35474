"""The bare gRPC stream, with none of the client's care: it sends whatever it is given, as fast as it can."""

from queue import SimpleQueue

import grpc

from motserve_client.connection import TRACK_METHOD
from motserve_client.frames import to_request
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.servers import PATIENCE_SECONDS


def frame_request(frame, sequence=0):
    """A client's Frame as a request, neither shrunk nor compressed."""
    request = to_request(frame, None, None)
    request.frame.sequence = sequence
    return request.SerializeToString()


def open_request(**fields):
    return pb.TrackRequest(open=pb.Open(**fields)).SerializeToString()


class RawCall:
    """One Track call, on a connection of its own unless it is given a channel."""

    def __init__(self, address, channel=None, options=(), metadata=()):
        own_options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1), *options]
        self._own_channel = None if channel else grpc.insecure_channel(address, own_options)
        self._requests = SimpleQueue()
        self.taken = 0
        """How many requests gRPC has taken, which stops growing when the server pushes back."""
        track = (channel or self._own_channel).stream_stream(TRACK_METHOD, None, pb.TrackResponse.FromString)
        self._responses = track(self._take(), timeout=PATIENCE_SECONDS, metadata=metadata)

    def _take(self):
        for request in iter(self._requests.get, None):
            self.taken += 1
            yield request

    def send(self, request):
        """Queue bytes, or None to finish."""
        self._requests.put(request)

    @property
    def has_ended(self):
        return self._responses.done()

    def read(self):
        return next(self._responses)

    def open(self, **fields):
        self.send(open_request(**fields))
        return self.read().opened

    def ask(self, request):
        self.send(request)
        return self.read().answer

    def ending(self):
        """Read to the end: the responses that were left, the status and its message."""
        responses = []
        try:
            for response in self._responses:
                responses.append(response)
        except grpc.RpcError:
            pass
        return responses, self._responses.code(), self._responses.details()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._responses.cancel()
        self.send(None)
        if self._own_channel:
            self._own_channel.close()
