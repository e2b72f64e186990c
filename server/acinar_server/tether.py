"""For a process whose standard input is a pipe from its parent."""

import os
import sys
import threading


def end_with_parent() -> None:
    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent's end closes, however the parent ended
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
