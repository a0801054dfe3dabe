"""The two programs called harmonyrun, each set up to stay on this computer and off the user's files."""

import os
from dataclasses import dataclass
from pathlib import Path

HDC_STAND_IN = Path(__file__).resolve().parents[2] / "agent" / "simulator" / "hdc.py"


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
            "HARMONYRUN_HDC_PATH": str(HDC_STAND_IN),
            "OPENAI_API_KEY": "unused",
            # Its viewer always opens a browser.
            "BROWSER": "true",
        }
        return common | for_python if self.is_python else common
