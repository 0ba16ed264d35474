"""What both ends of the protocol agree on, and the stubs do not say. Unlike them, this file is not generated."""

import ipaddress

from motserve_client.v1 import tracker_pb2 as pb

SERVICE = "motserve.v1.TrackerService"
ASSOCIATIONS = {"adaptive": pb.ASSOCIATION_ADAPTIVE, "motdt": pb.ASSOCIATION_MOTDT}
VIDEO_CODECS = {"h264": pb.VIDEO_CODEC_H264, "hevc": pb.VIDEO_CODEC_H265}  # By FFmpeg's names.
MAX_NAME_CHARACTERS = 256
TOKEN_PATTERN = r"[!-~]+"
# How the message of an UNAVAILABLE status begins if waiting will help.
STARTING = "the server is starting"


def is_loopback(host: str) -> bool:
    """Whether a host name or address surely means this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
