"""The signals by which another program asks a command to end."""

import signal

# On Windows, no program can send SIGTERM. It sends Ctrl-Break, as the user can too.
END_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGBREAK")]
