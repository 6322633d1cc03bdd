"""Every figure in the docs. Run `python -m benchmarks --help` from the checkout."""

import scitool  # noqa: F401 (before PyTorch, so that its threads wait as they do in a command)
