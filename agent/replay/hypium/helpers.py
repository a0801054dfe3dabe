"""What the cases share. Written by `harmonyrun hypium generate`."""

import os
import re

from hypium import BY, MatchPattern, UiDriver
from hypium.model import Rect

PATIENCE_SECONDS = 10
PLAIN_FORMS = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
PLAIN_FORMS |= {"￥": "¥", "￡": "£", "“": '"', "”": '"', "‘": "'", "’": "'"}


def secret(name: str) -> str:
    """No password is kept in a case: set this variable before running it."""
    if not os.environ.get(name):
        raise RuntimeError(f"Set the environment variable {name}.")
    return os.environ[name]


def labelled(driver: UiDriver, label: str) -> object:
    """An icon's label may be its text or its description, and a recording does not tell which."""
    described = BY.description(label)
    return described if driver.wait_for_component(described, timeout=1) else BY.text(label)


def left_out(what: str) -> None:
    """A case that lacks one of its checks must not pass. Write that check, then delete the call of this."""
    raise NotImplementedError(f"This script leaves out {what}")


def any_spelling(words: str) -> str:
    """Returns a pattern in which any white space matches a space, and a full-width form its plain one."""

    def spellings(letter: str) -> str:
        plain = PLAIN_FORMS.get(letter, letter)
        wide = "".join(form for form, its_plain in PLAIN_FORMS.items() if its_plain == plain)
        return f"[{re.escape(plain + wide)}]"

    return r"\s+".join("".join(map(spellings, word)) for word in words.split())


def expect_text(driver: UiDriver, words: str, *, shown: bool = True) -> None:
    by = BY.text(any_spelling(words), MatchPattern.REGEXP)
    driver.check_component_exist(by, expect_exist=shown, wait_time=PATIENCE_SECONDS if shown else 0)


def expect_label(driver: UiDriver, label: str) -> None:
    """The whole of a text, so that ¥490 does not pass for ¥49."""
    driver.check_component_exist(BY.text(label), wait_time=PATIENCE_SECONDS)


def area_around(driver: UiDriver, x: float, y: float) -> Rect:
    """A square for a pinch, about a point given in shares of the screen."""
    width, height = driver.get_display_size()
    reach = min(width, height) // 4
    across = min(max(int(x * width), reach), width - reach)
    down = min(max(int(y * height), reach), height - reach)
    return Rect(left=across - reach, right=across + reach, top=down - reach, bottom=down + reach)
