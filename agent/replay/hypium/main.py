"""Runs every case of this project. Further arguments go to Hypium, as in: python main.py -sn SERIAL"""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

PROJECT = Path(__file__).resolve().parent


def is_a_case(description: Path) -> bool:
    return bool(json.loads(description.read_text(encoding="utf-8-sig"))["driver"]["type"] == "DeviceTest")


def has_passed(report: Path) -> bool:
    """Reads the verdict from the report, because Hypium exits with 0 even when cases fail."""
    totals = ElementTree.parse(report / "summary_report.xml").getroot()
    problems = ("failures", "errors", "disabled", "unavailable")
    return totals.get("tests", "0") != "0" and all(totals.get(name, "0") == "0" for name in problems)


def main() -> int:
    cases = ";".join(path.stem for path in sorted(PROJECT.glob("testcases/*.json")) if is_a_case(path))
    report = PROJECT / "reports" / f"{datetime.now().astimezone():%Y%m%d_%H%M%S}"
    command = [sys.executable, "-m", "hypium", "run", "-l", cases, "-rp", str(report), *sys.argv[1:]]
    return subprocess.call(command, cwd=PROJECT) or int(not has_passed(report))


if __name__ == "__main__":
    sys.exit(main())
