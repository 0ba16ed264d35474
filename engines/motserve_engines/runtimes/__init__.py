"""The libraries that run a graph, behind one interface. Each is imported only when it is tried."""
