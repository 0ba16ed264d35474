"""Send seeded malformed frames, videos, openings and checkpoints, beside a stream whose tracks must not change.

The server runs under a cap on its memory, and each call under one on its time.

python -m benchmarks.malformed [--count 10000] [--model psmot-fast]
"""

import argparse
import itertools
import random
import struct
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.message import DecodeError, Message

from motserve_client import Frame
from motserve_client.frames import frame_fields
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.forwarding import END_VIDEO, Forwarder
from tests.support.checkpoints import join_sections, split_sections
from tests.support.footage import blob_image, encoded, walker_frames, walkers, write_video
from tests.support.servers import ServerProcess
from tests.support.wire import RawCall, frame_request, open_request

ODD_FLOATS = (float("nan"), float("inf"), -float("inf"), 0.0, -1.0, 1e-30, 1e9, 3e38)
ODD_INTEGERS = (0, 1, 7, 30_000, 2**31 - 1)
MESSAGES_PER_NEIGHBOUR_FRAME = 10
FRAMES_PER_CALL = 200
GOOD_OUTCOMES = {"frame tracks", "frame error", "opening refused", "opening accepted", "video answered"}
SPARE_MEGABYTES = 1024
VIDEO_FRAMES = 14


def damage_bytes(data: bytes, chance: random.Random) -> bytes:
    """Cut, flipped, overwritten, spliced or replaced."""
    at = chance.randrange(min(len(data), chance.choice((300, len(data)))))  # Headers deserve more than their share.
    aligned = at - at % 8
    return chance.choice(
        (
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:aligned] + struct.pack("<d", chance.choice(ODD_FLOATS)) + data[aligned + 8 :],
            data[:at] + chance.randbytes(chance.randrange(1, 40)) + data[at:],
            chance.randbytes(chance.randrange(200)),
        )
    )


def damage_field(message: Message, chance: random.Random) -> None:
    """Give one field, at any depth, a value that parses but makes no sense."""
    if not message.DESCRIPTOR.fields:
        return
    field = chance.choice(message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    if field.type == field.TYPE_MESSAGE:
        damage_field(value, chance)
        return
    choices = {
        field.TYPE_FLOAT: ODD_FLOATS,
        field.TYPE_DOUBLE: (*ODD_FLOATS, 1.7e308, -1.7e308),
        field.TYPE_STRING: ("", '"\n{}%s', "é" * 10_000),
        field.TYPE_BYTES: (damage_bytes(value or b"x", chance),) if field.type == field.TYPE_BYTES else (),
        field.TYPE_BOOL: (True,),
    }
    odd = chance.choice(choices.get(field.type, ODD_INTEGERS))
    if not field.is_repeated:
        setattr(message, field.name, odd)
    elif value and chance.random() < 0.7:
        value[chance.randrange(len(value))] = odd
    else:
        value.append(odd)


def damage_request(data: bytes, chance: random.Random) -> bytes:
    if chance.random() < 0.4:
        return damage_bytes(data, chance)
    request = pb.TrackRequest.FromString(data)
    for _ in range(chance.randint(1, 3)):
        damage_field(getattr(request, request.WhichOneof("kind")), chance)
    return request.SerializeToString()


def damage_checkpoint(checkpoint: bytes, chance: random.Random) -> bytes:
    """Half of them get a checksum that matches, so that the checks behind it are reached."""
    if chance.random() < 0.5:
        return damage_bytes(checkpoint, chance)
    sections = split_sections(checkpoint)
    section, payload = sections.pop(chance.randrange(len(sections)))
    return join_sections([*sections, (section, damage_bytes(payload, chance))])


def good_frames() -> list[bytes]:
    image, boxes = blob_image(0, (96, 64)), walkers(0, 5)
    described = replace(boxes, class_ids=range(5), embeddings=np.eye(5, 8))
    frames = [Frame(None, 1.0, boxes), Frame(None, 1.0, described, (1920, 1080)), Frame(image, 1.0, boxes)]
    frames += [Frame(encoded(image, suffix), 1.0, given) for suffix in (".jpg", ".png") for given in (None, boxes)]
    planes = {
        "size": {"width_pixels": 96, "height_pixels": 64},
        "format": "PIXEL_FORMAT_I420",
        "pixels": bytes(96 * 96),
    }
    return [*map(frame_request, frames), frame_request(frames[0]) + frame_fields(raw_image=planes)]


def good_videos() -> list[list[bytes]]:
    """The requests of short videos in each codec, as an MP4 file and as a camera hold them."""
    videos, images = [], [blob_image(index * 3, (96, 64)) for index in range(VIDEO_FRAMES)]
    with tempfile.TemporaryDirectory() as folder:
        for encoding, suffix in itertools.product(("h264 open", "h265 open"), ("mp4", "ts")):
            forwarder, source = (
                Forwarder(),
                open_source(write_video(Path(folder, f"a.{suffix}"), images, encoding=encoding)),
            )
            fields = frame_fields(detections={"boxes_pixels": [0, 0, 9, 9], "scores": [1]})
            videos.append([sent for frame in source.undecoded() for sent in forwarder.add(frame.picture, fields)])
    return videos


def damage_packet(data: bytes, chance: random.Random) -> bytes:
    """Mostly the bytes that the decoder reads, and otherwise any field."""
    if chance.random() < 0.2:
        return damage_request(data, chance)
    request = pb.TrackRequest.FromString(data)
    video = request.frame.video
    name = "configuration" if video.configuration and chance.random() < 0.5 else "data"
    setattr(video, name, damage_bytes(getattr(video, name), chance))
    return request.SerializeToString()


def wants_an_answer(data: bytes) -> bool:
    try:
        request = pb.TrackRequest.FromString(data)
    except DecodeError:
        return True
    is_primer = request.frame.video.use in (pb.PACKET_USE_PRIME_DECODER, pb.PACKET_USE_PRIME_CAMERA)
    return not (is_primer or request.HasField("end_video"))


def try_video(channel: grpc.Channel, video: list[bytes], chance: random.Random) -> str:
    """Every packet must get one answer, whichever of them are damaged."""
    damaged = {chance.choice((0, chance.randrange(len(video)))) for _ in range(3)}
    requests = [damage_packet(data, chance) if place in damaged else data for place, data in enumerate(video)]
    with RawCall(None, channel) as call:
        for message in (open_request(), *requests, None):
            call.send(message)
        responses, status, _ = call.ending()
    outcomes = [outcome_of(response.answer) for response in responses[1:]]
    is_whole = status == grpc.StatusCode.OK and len(outcomes) == sum(map(wants_an_answer, requests))
    is_sound = status == grpc.StatusCode.RESOURCE_EXHAUSTED or (is_whole and "FAULT" not in outcomes)
    return "video answered" if is_sound else f"FAULT {status} {outcomes}"


def outcome_of(answer: pb.Answer) -> str:
    if answer.error.code == pb.FRAME_ERROR_CODE_INTERNAL or not np.isfinite(answer.tracks.boxes_pixels).all():
        return "FAULT"
    return f"frame {answer.WhichOneof('outcome')}"


def try_opening(channel: grpc.Channel, request: bytes, frame: bytes) -> str:
    with RawCall(None, channel) as call:
        for message in (request, frame, frame, None):
            call.send(message)
        responses, status, _ = call.ending()
    if status == grpc.StatusCode.INVALID_ARGUMENT and not responses:
        return "opening refused"
    outcomes = [outcome_of(response.answer) for response in responses[1:]]
    is_sound = status == grpc.StatusCode.OK and len(outcomes) == 2 and set(outcomes) <= GOOD_OUTCOMES
    return "opening accepted" if is_sound else f"FAULT {status} {outcomes}"


def send_malformed(server: ServerProcess, count: int, seed: int = 0) -> tuple[Counter[str], bool]:
    """How each message ended, and whether the neighbour's tracks were those that it gets alone. A hang raises."""
    chance, frames, outcomes = random.Random(seed), good_frames(), Counter[str]()
    videos = good_videos()
    neighbour_frames = list(walker_frames(count // MESSAGES_PER_NEIGHBOUR_FRAME))
    with server.client() as client, grpc.insecure_channel(server.address) as channel:
        alone = client.stream("alone")
        expected, seen = [result.tracks for result in alone.track_all(neighbour_frames)], []
        neighbour, opening = client.stream("neighbour"), open_request(name="x", checkpoint=alone.checkpoint)
        for start in range(0, count, FRAMES_PER_CALL):
            with RawCall(None, channel) as call:
                call.open(association=chance.choice(pb.Association.values()))
                for number in range(start, min(start + FRAMES_PER_CALL, count)):
                    if (kind := chance.random()) < 0.5:
                        request = damage_request(chance.choice(frames), chance)
                        if wants_an_answer(request):
                            call.send(request)
                            outcomes[outcome_of(call.ask(END_VIDEO))] += 1  # In case the frame has become video.
                    elif kind < 0.65:
                        outcomes[try_video(channel, chance.choice(videos), chance)] += 1
                    elif kind < 0.75:
                        outcomes[try_opening(channel, damage_request(opening, chance), frames[0])] += 1
                    else:
                        damaged = open_request(checkpoint=damage_checkpoint(alone.checkpoint, chance))
                        outcomes[try_opening(channel, damaged, frames[0])] += 1
                    if (number + 1) % MESSAGES_PER_NEIGHBOUR_FRAME == 0:
                        seen.append(neighbour.track(neighbour_frames[len(seen)]).tracks)
        return outcomes, seen == expected and not neighbour.reconnections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--model", default="psmot-fast")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with ServerProcess(arguments.model) as server:
        server.cap_memory(SPARE_MEGABYTES)
        outcomes, is_untouched = send_malformed(server, arguments.count, arguments.seed)
        print(dict(outcomes), f"neighbour unchanged: {is_untouched}")
        for failure in server.events("frame failed")[:3]:
            print(failure["exception"])
    sys.exit(not is_untouched or not outcomes.keys() <= GOOD_OUTCOMES)


if __name__ == "__main__":
    main()
