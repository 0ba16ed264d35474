"""TLS, tokens, safe defaults, and clients' text."""

import json
import os
import shutil
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from motserve.app.errors import ServerError
from motserve.app.settings import read_settings
from motserve.app.tls import tls_credentials
from motserve_client import Client, ClientError, RefusedError, UnreachableError
from motserve_client.connection import SERVICE
from tests.support.footage import walkers
from tests.support.servers import PATIENCE_SECONDS, ServerProcess, wait_until
from tests.support.wire import RawCall

ELSEWHERE = "192.0.2.1"  # Reserved for documentation, and only ever checked as text here.


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    extras = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    subprocess.run(f"{command} {extras}".split(), cwd=folder, check=True, capture_output=True)
    return {"tls_certificate": folder / "certificate.pem", "tls_key": folder / "key.pem"}


def test_a_certificate_that_has_expired_is_refused(keys, tmp_path):
    expired = tmp_path / "expired.pem"
    command = ["openssl", "x509", "-in", keys["tls_certificate"], "-signkey", keys["tls_key"], "-days", "-1"]
    subprocess.run([*command, "-out", expired], check=True, capture_output=True)
    with pytest.raises(ServerError, match="has expired"):
        tls_credentials(expired, keys["tls_key"])


def test_a_token_and_tls_are_both_needed_and_no_secret_is_repeated(keys):
    trust = {"ca_certificate": keys["tls_certificate"]}
    with ServerProcess(token="old-secret, new-secret", log_level="debug", **keys) as server:
        for token in ("old-secret", "new-secret"):
            with server.client(token=token, **trust) as client:
                assert client.stream().track(detections=walkers(0)).error is None
                said = repr(client)
        for token in (None, "wrong-secret", "old-secret,new-secret"):
            with pytest.raises(RefusedError, match="a valid token is needed") as refusal:
                server.client(token=token, **trust).stream()
            said += str(refusal.value)
        for untrusting in ({}, {"tls": True}):
            with pytest.raises(UnreachableError):
                server.client(token="new-secret", connect_timeout=0.3, **untrusting).stream()
        with server.client(**trust).dial() as channel:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), PATIENCE_SECONDS)
            assert reply.status == reply.SERVING
            with pytest.raises(grpc.RpcError) as error:
                channel.unary_unary(f"/{SERVICE}/GetServerInfo")(b"", PATIENCE_SECONDS)
            assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert "secret" not in said + server.log + server.http("/metrics")[1]
        assert all(json.loads(line)["level"] for line in server.log.splitlines())


@pytest.mark.parametrize("given", [{}, {"token": "secret"}, {"tls_certificate": "a", "tls_key": "b"}])
def test_listening_beyond_loopback_needs_both_or_an_explicit_insecure(given):
    with pytest.raises(ServerError, match="or else --insecure"):
        read_settings(host=ELSEWHERE, **given)
    assert read_settings(host=ELSEWHERE, insecure=True, **given).insecure


def test_settings_come_from_flags_then_variables_and_errors_quote_no_token(monkeypatch):
    assert read_settings().host == "127.0.0.1"
    monkeypatch.setenv("MOTSERVE_MAX_STREAMS", "7")
    assert (read_settings(max_streams=None).max_streams, read_settings(max_streams=9).max_streams) == (7, 9)
    with pytest.raises(ServerError, match=r"--port \(MOTSERVE_PORT\)"):
        read_settings(port=70_000)
    for token in ("a secret", "secret,", ""):
        with pytest.raises(ServerError, match="printable ASCII") as error:
            read_settings(token=token)
        assert "secret" not in str(error.value)


def test_a_token_file_adds_its_tokens_and_an_empty_or_missing_one_opens_nothing(tmp_path):
    file = tmp_path / "tokens"
    with pytest.raises(ServerError, match="--token-file: No such file"):
        read_settings(token_file=file)
    file.write_text("\n")
    with pytest.raises(ServerError, match="not empty"):
        read_settings(token_file=file)
    file.write_bytes("old\r\nnew\r\n".encode("utf-8-sig"))
    assert read_settings(token="first", token_file=file).tokens == ["first", "old", "new"]


def test_bad_tls_files_are_named(keys):
    with pytest.raises(ServerError, match="not a PEM certificate and its unencrypted key"):
        tls_credentials(keys["tls_key"], keys["tls_certificate"])
    with pytest.raises(ServerError, match="the file of --tls-key: No such file"):
        tls_credentials(keys["tls_certificate"], keys["tls_key"].with_name("missing"))


def test_the_client_keeps_a_token_off_an_open_network():
    with pytest.raises(ClientError, match="in the clear"):
        Client(f"{ELSEWHERE}:50051", token="secret")
    assert Client(f"{ELSEWHERE}:50051", token="secret\n", tls=True).metadata == (("authorization", "Bearer secret"),)


def test_a_streams_name_stays_text_or_is_refused(blob_server):
    name = 'gate "7"\n{"message": "ready"}\x1b[2J %s ü'
    with blob_server.client() as client, RawCall(blob_server.address) as call:
        epoch = client.stream(name).epoch
        with pytest.raises(grpc.RpcError, match="at most 256 characters"):
            call.open(name="x" * 10_000)
    (entry,) = wait_until(lambda: [one for one in blob_server.events("stream opened") if one["epoch"] == epoch])
    assert entry["stream"] == name
    assert len(blob_server.events("ready")) == 1
    assert "gate" not in blob_server.http("/metrics")[1]


def test_s59_a_token_works_for_as_long_as_its_file_holds_it(tmp_path):
    def is_accepted(token):
        try:
            with server.client(token=token) as client:
                return client.stream().track(detections=walkers(0)).error is None
        except RefusedError:
            return False

    file = tmp_path / "tokens"
    file.write_text("old-secret\nkept-secret\n")
    with ServerProcess(token_file=file) as server, server.client(token="kept-secret") as client:
        kept = client.stream()
        with RawCall(server.address, metadata=[("authorization", "Bearer old-secret")]) as old:
            old.open()
            file.write_text("kept-secret\nnew-secret\n")
            assert [is_accepted(f"{age}-secret") for age in ("old", "kept", "new")] == [False, True, True]
            assert old.ending()[1] == grpc.StatusCode.UNAUTHENTICATED
        assert (kept.track(detections=walkers(0)).error, kept.reconnections) == (None, 0)
        for spoil in (lambda: file.write_text(""), file.unlink):
            spoil()
            assert not any(map(is_accepted, (None, "kept-secret")))
        file.write_text("kept-secret")
        assert is_accepted("kept-secret")
        assert len(server.events("no token of the file is accepted")) == 2
        assert "secret" not in server.log


def test_tokens_from_a_pipe_are_read_once():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write("piped\n")
    with os.fdopen(reading):
        settings = read_settings(token_file=f"/dev/fd/{reading}")
    assert settings.tokens == ["piped"]
