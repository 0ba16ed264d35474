"""Streams are long-lived, so a new replica stays idle unless an overloaded one sends some of its streams away."""

import asyncio
import logging
import random

from motserve.api.call import Call
from motserve_client.v1 import tracker_pb2 as pb

log = logging.getLogger(__name__)

PERIOD_SECONDS = 2.0
# A move costs its stream a reconnection, and gains nothing if every replica is as busy, so only a few go at once.
SHARE_MOVED = 0.1


async def shed_load(streams: set[Call], max_queue_seconds: float) -> None:
    """After each period in which frames waited too long on average, ask a few streams to move. Never the last one."""
    while True:
        before = {stream: (stream.frame_count, stream.queue_seconds) for stream in streams}
        await asyncio.sleep(PERIOD_SECONDS)
        frames = sum(stream.frame_count - count for stream, (count, _) in before.items())
        waited = sum(stream.queue_seconds - seconds for stream, (_, seconds) in before.items())
        busy = [stream for stream, (count, _) in before.items() if stream in streams and stream.frame_count > count]
        # A stream with no checkpoints could not come back.
        movable = [stream for stream in busy if stream.is_resumable]
        if movable and len(busy) > 1 and waited > frames * max_queue_seconds:
            chosen = random.sample(movable, max(1, int(SHARE_MOVED * len(movable))))
            log.warning("overloaded", extra={"mean_queue_seconds": waited / frames, "streams_moved": len(chosen)})
            for stream in chosen:
                stream.ask_to_move(pb.MOVE_REASON_OVERLOADED)
