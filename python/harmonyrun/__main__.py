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
        # On Windows, exec would return to the shell at once, so the program runs as a child process.
        # The child also receives Ctrl-C. Ignore it here, so that the child has time to stop.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.run(command, check=False).returncode)
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
