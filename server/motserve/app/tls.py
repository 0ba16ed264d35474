"""The server's certificate."""

import contextlib
import ssl
from pathlib import Path

import grpc

from motserve.app.errors import ServerError

# By OpenSSL's codes.
DATE_FAULTS = {9: "is not valid yet: check this machine's clock", 10: "has expired: renew it"}


def tls_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    """The server's credentials, or ServerError."""
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        # gRPC would report a bad pair only as a port that it failed to bind.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key, password=b"")
        _check_dates(context, certificate)
    except ssl.SSLError:
        raise ServerError("--tls-certificate and --tls-key are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        # The flag and not its value, which may be the key itself, pasted where its path belongs.
        flag = "--tls-key" if error.filename == str(key) else "--tls-certificate"
        raise ServerError(f"cannot read the file of {flag}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])


def _check_dates(context: ssl.SSLContext, certificate: Path) -> None:
    """gRPC would serve a certificate that every client refuses. Python tells its dates only in a handshake."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    trusting.load_verify_locations(certificate)
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = trusting.wrap_bio(back, there), context.wrap_bio(there, back, server_side=True)
    try:
        for side in (client, server, client):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError as error:
        if fault := DATE_FAULTS.get(getattr(error, "verify_code", 0)):
            raise ServerError(f"the certificate of --tls-certificate {fault}") from None
