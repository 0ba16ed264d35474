"""Video as its camera made it: packets that are forwarded to the server, and decoded here only on request."""
