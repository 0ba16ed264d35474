"""The server's process: settings, models, metrics, probes, logs and draining."""
