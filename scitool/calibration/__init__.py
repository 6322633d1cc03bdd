"""What a rig really does: masks from calibration shots, the fit check, and alignment."""
