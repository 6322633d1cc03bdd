"""What the learned methods share: their inputs, optical flow, tiles, and running a network."""
