"""Runs the program that was installed with this package, whether or not it is on PATH."""

import os
import signal
import subprocess
import sys
from importlib.metadata import files


def main() -> None:
    installed = files("harmonyrun-rs") or []
    found = [str(file.locate()) for file in installed if file.name in ("harmonyrun", "harmonyrun.exe")]
    if not found:
        sys.exit("the harmonyrun program is missing; install harmonyrun-rs again")
    command = [found[0], *sys.argv[1:]]
    if sys.platform == "win32":
        # There, exec returns to the shell at once. Ctrl-C reaches the program too, which needs time to stop.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.run(command, check=False).returncode)
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
