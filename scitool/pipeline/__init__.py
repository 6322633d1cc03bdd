"""The one way from a capture to frames: preparation, the stream of snapshots, diagnostics and the cluster."""
