"""gRPC: admitting calls (`service`), flow control (`call`), access, and all conversion to and from protobuf."""
