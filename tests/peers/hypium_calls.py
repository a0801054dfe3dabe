"""Runs generated Hypium projects without a phone, and writes each case's driver calls to a JSON file.

usage: hypium_calls.py OUTPUT_FILE PROJECT...

The driver is a mock with the real driver's signatures, so a call with wrong arguments raises an exception.
"""

import importlib
import json
import sys
from pathlib import Path
from unittest import mock

from devicetest.core import test_case
from hypium import UiDriver
from hypium.uidriver.by import By


def json_value(value):
    if isinstance(value, By):
        return "BY"
    return value if isinstance(value, (str, bool, int, float, tuple)) else type(value).__name__


def calls_of(name):
    module = importlib.import_module(name)
    module.Step = mock.create_autospec(test_case.Step)
    case_class = getattr(module, name)
    if not issubclass(case_class, test_case.TestCase):
        case_class.setup(None)
        case_class.teardown(None)
        return []
    module.UiDriver = mock.create_autospec(UiDriver)
    with mock.patch.object(test_case.TestCase, "__init__", autospec=True, side_effect=init_without_device):
        case = case_class({})
    case.driver.get_display_size.return_value = (1080, 2340)
    case.driver.current_app.return_value = ("com.example.shop", "EntryAbility")
    case.setup()
    left_out = []
    try:
        case.process()
    except NotImplementedError:
        left_out.append(["left_out"])
    case.teardown()
    return [[call[0], *map(json_value, call[1])] for call in case.driver.method_calls] + left_out


def init_without_device(case, *_):
    case.device1 = None


found = {}
for project in map(Path, sys.argv[2:]):
    compile((project / "main.py").read_text(encoding="utf-8"), "main.py", "exec")
    with (
        mock.patch.dict(sys.modules),
        mock.patch.object(sys, "path", [str(project / "testcases"), str(project), *sys.path]),
    ):
        for source in sorted(project.glob("testcases/*.py")):
            found[f"{project.name}/{source.stem}"] = calls_of(source.stem)
Path(sys.argv[1]).write_text(json.dumps(found), encoding="utf-8")
