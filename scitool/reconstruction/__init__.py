"""From snapshots to frames."""
