"""Prints the lowest API level at which Hypium types at the cursor. The phone is a mock."""

from unittest import mock

from hypium.exception import HypiumOperationFailError
from hypium.uidriver.ohos.uidriver import OHOSDriver


def types_at(level):
    driver = mock.Mock()
    driver.driver.get_api_level.return_value = level
    try:
        OHOSDriver.input_text_on_current_cursor(driver, "text")
    except HypiumOperationFailError:
        return False
    return True


print(min(filter(types_at, range(1, 100))))
