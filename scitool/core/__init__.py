"""What every layer uses: errors, limits, devices and array types."""
