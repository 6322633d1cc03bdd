"""Numbers from captures and frames: traces, motion, spectra, particle positions, and scores against a truth."""
