"""Three real replicas behind the real proxy on its committed configuration, watched by a real Prometheus."""

import itertools
import json
import math
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc

from motserve_client import Frame, RefusedError, UnreachableError
from tests.support.footage import encoded, panning_demo, walker_frames, walkers
from tests.support.programs import needs, run
from tests.support.servers import PATIENCE_SECONDS, wait_until
from tests.support.stack import DEPLOY, Stack

pytestmark = needs("haproxy", "prometheus", "openssl")

CAMERAS = 12
CALM_SECONDS = 71  # Proxies' default timeouts strike at 60.
ENDLESS = 10**9


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack() as stack:
        yield stack.start(tmp_path_factory.mktemp("stack"), 3, "psmot-fast")


def footage(camera):
    """The first camera sends pixels. Each of the others brings its own number of detections."""
    return walker_frames(ENDLESS, camera) if camera else panning_demo(ENDLESS)


def film(stream, camera, outputs, stopped):
    def paced():
        for frame in footage(camera):
            if stopped.wait(0.2 if camera else 1):
                return
            yield frame

    outputs.extend((result.epoch, result.sequence, result.tracks) for result in stream.track_all(paced()))


def wait_for_more(outputs):
    """Until every camera has had a further answer."""
    counts = [len(output) for output in outputs]
    wait_until(lambda: all(len(output) > count for output, count in zip(outputs, counts, strict=True)))


def test_it_takes_a_token_and_tls_to_get_anything_through_the_proxy(stack):
    for token in (None, "wrong"):
        with pytest.raises(RefusedError, match="a valid token is needed"):
            stack.client(token=token, connect_timeout=20).stream()
    with pytest.raises(UnreachableError):
        stack.client(ca_certificate=None, connect_timeout=0.3).stream()
    with stack.client().dial() as channel, pytest.raises(grpc.RpcError) as refusal:
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), PATIENCE_SECONDS)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_raw_4k_frame_and_a_refusal_pass_and_a_closed_stream_frees_its_slot(stack):
    with stack.client(shrink=False) as client:
        with pytest.raises(RefusedError, match="checkpoint"):
            client.stream(checkpoint=b"damaged")
        assert client.stream().track(np.zeros((2160, 3840, 3), np.uint8)).error is None
        assert sum(stack.streams()) == 1
    wait_until(lambda: not any(stack.streams()), 30)


@needs("grpcurl")
def test_the_grpcurl_example_tracks_through_reflection_alone(stack, tmp_path):
    frames = [Frame(encoded(frame.image), index / 25) for index, frame in enumerate(panning_demo(5))]
    paths = [tmp_path / f"frame {index}.jpg" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        path.write_bytes(frame.image)
    variables = {"MOTSERVE_TOKEN": stack.token, "CA_CERTIFICATE": str(stack.secrets / "tls.crt"), "FPS": "25"}
    printed = run("clients/examples/track.sh", stack.address, *paths, env=os.environ | variables)
    _opened, *answers = json.loads("[" + printed.replace("}\n{", "},{") + "]")
    with stack.client() as client:
        expected = [result.ids.tolist() for result in client.stream().track_all(frames)]
    assert [list(map(int, answer["answer"]["tracks"].get("ids", []))) for answer in answers] == expected
    assert expected[-1]


def test_streams_spread_last_and_lose_nothing_to_a_rolling_restart_or_a_kill(stack):
    wait_until(lambda: not any(stack.streams()))
    outputs, stopped = [[] for _ in range(CAMERAS)], threading.Event()
    with ThreadPoolExecutor(CAMERAS) as pool, stack.client() as client:
        streams = [client.stream(f"camera {camera}") for camera in range(CAMERAS)]
        assert stack.streams() == [4, 4, 4]
        silent = client.stream("silent")
        filming = [pool.submit(film, streams[camera], camera, outputs[camera], stopped) for camera in range(CAMERAS)]

        time.sleep(CALM_SECONDS)
        assert silent.track(detections=walkers(0)).error is None
        wait_for_more(outputs)
        assert not any(stream.reconnections for stream in [*streams, silent])
        silent.close()

        for replica in stack.replicas:
            assert replica.stop(signal.SIGTERM) == 0
            replica.start()
            wait_for_more(outputs)
        assert all(stream.reconnections for stream in streams)

        reconnections = sum(stream.reconnections for stream in streams)
        busiest = max(stack.replicas, key=lambda replica: replica.metric("motserve_streams"))
        busiest.stop(signal.SIGKILL)
        wait_until(lambda: sum(stream.reconnections for stream in streams) >= reconnections + CAMERAS // 3)
        wait_for_more(outputs)
        stopped.set()
        for future in filming:
            future.result()

        for camera, output in enumerate(outputs):
            undisturbed = client.stream().track_all(itertools.islice(footage(camera), len(output)))
            assert output == [(output[0][0], result.sequence, result.tracks) for result in undisturbed]
            assert any(tracks for _, _, tracks in output)
    assert not stack.starting.metric("motserve_stream_ends_total", reason="not_ready")


def test_every_query_of_the_dashboard_and_the_rules_returns_data(stack, tmp_path):
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "2m") for panel in panels for target in panel["targets"]]
    groups = yaml.safe_load((DEPLOY / "monitoring/rules.yml").read_text())["groups"]
    # An alert's query is empty while all is well, so its threshold is left off. Recorded series are asked for by name.
    queries += [rule.get("record") or re.sub(r" [<>] [\d.]+$", "", rule["expr"]) for g in groups for rule in g["rules"]]
    if stack.query('motserve_info{runtime="tensorrt"}'):  # On a GPU, `auto` has not fallen back.
        queries = [query for query in queries if "requested_runtime" not in query]

    deadline = time.monotonic() + PATIENCE_SECONDS
    image = encoded(next(footage(0)).image)
    for second in range(2 * PATIENCE_SECONDS):
        (tmp_path / f"{second}.jpg").write_bytes(image)
    with stack.watcher(tmp_path, tmp_path):
        while queries and time.monotonic() < deadline:
            queries = [query for query in queries if not any(map(math.isfinite, stack.query(query)))]
            time.sleep(1)
    assert not queries
