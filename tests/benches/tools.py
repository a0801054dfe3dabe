"""The environment for running HarmonyRun or the Python tool, with a temporary home and no telemetry."""

import os
from dataclasses import dataclass
from pathlib import Path

SIMULATED_HDC = Path(__file__).resolve().parents[2] / "agent" / "simulator" / "hdc.py"


@dataclass
class Tool:
    program: str
    home: Path
    is_python: bool = False

    @property
    def variables(self) -> dict[str, str]:
        common = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        for_python = {
            "HARMONYRUN_TELEMETRY_ENABLED": "false",
            "HARMONYRUN_HDC_PATH": str(SIMULATED_HDC),
            "OPENAI_API_KEY": "unused",
            # The Python tool's viewer always opens a browser. The command `true` does nothing instead.
            "BROWSER": "true",
        }
        return common | for_python if self.is_python else common
