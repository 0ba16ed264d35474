"""The gRPC service.

`server` starts and stops it, and `handlers` admits calls. A frame is read by its `stream`, passes through that
stream's `pipeline` (`frames` decodes it, the `batcher` detects, `tracked` associates) and returns as one of `answers`.
"""
