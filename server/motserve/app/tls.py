"""The server's certificate."""

import ssl
from pathlib import Path

import grpc

from motserve.app.errors import ServerError


def tls_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    """The server's credentials, or ServerError."""
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        # gRPC would report a bad pair only as a port that it failed to bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except ssl.SSLError:
        raise ServerError("--tls-certificate and --tls-key are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        # The flag and not its value, which may be the key itself, pasted where its path belongs.
        flag = "--tls-key" if error.filename == str(key) else "--tls-certificate"
        raise ServerError(f"cannot read the file of {flag}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])
