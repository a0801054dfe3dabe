"""Helpers that the cases share. Written by `harmonyrun hypium generate`."""

import os
import re

from hypium import BY, MatchPattern, UiDriver
from hypium.model import Rect

TIMEOUT_SECONDS = 10
PLAIN_FORMS = {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
PLAIN_FORMS |= {"￥": "¥", "￡": "£", "“": '"', "”": '"', "‘": "'", "’": "'"}


def secret(name: str) -> str:
    """Returns the environment variable `name`. Scripts hold no passwords, so set it before a run."""
    if not os.environ.get(name):
        raise RuntimeError(f"Set the environment variable {name}.")
    return os.environ[name]


def labelled(driver: UiDriver, label: str) -> object:
    """Returns a selector for an icon. Its label may be its text or its description."""
    described = BY.description(label)
    return described if driver.wait_for_component(described, timeout=1) else BY.text(label)


def left_out(what: str) -> None:
    """Fails a script that lacks a part of its case. Write that part, then delete this call."""
    raise NotImplementedError(f"This script leaves out {what}")


def any_spelling(words: str) -> str:
    """Returns a pattern in which any white space matches a space, and a full-width form its plain one."""

    def spellings(letter: str) -> str:
        plain = PLAIN_FORMS.get(letter, letter)
        wide = "".join(form for form, its_plain in PLAIN_FORMS.items() if its_plain == plain)
        return f"[{re.escape(plain + wide)}]"

    return r"\s+".join("".join(map(spellings, word)) for word in words.split())


def text_like(*pieces: str) -> object:
    """Returns a selector for a text that consists of `pieces`, with a time or an identifier between each two."""
    value = r"\s*(.*[0-9].*|刚刚|[Jj]ust now|周.+|星期.+|[A-Za-z]+day)\s*"
    return BY.text(rf"^\s*{value.join(map(any_spelling, pieces))}\s*$", MatchPattern.REGEXP)


def expect_text(driver: UiDriver, words: str, *, shown: bool = True) -> None:
    by = BY.text(any_spelling(words), MatchPattern.REGEXP)
    driver.check_component_exist(by, expect_exist=shown, wait_time=TIMEOUT_SECONDS if shown else 0)


def expect_label(driver: UiDriver, label: str) -> None:
    """Checks for an element whose whole text is `label`, so that ¥490 does not pass for ¥49."""
    driver.check_component_exist(BY.text(label), wait_time=TIMEOUT_SECONDS)


def area_around(driver: UiDriver, x: float, y: float) -> Rect:
    """Returns a square for a pinch, around a point that is given in fractions of the screen."""
    width, height = driver.get_display_size()
    radius = min(width, height) // 4
    across = min(max(int(x * width), radius), width - radius)
    down = min(max(int(y * height), radius), height - radius)
    return Rect(left=across - radius, right=across + radius, top=down - radius, bottom=down + radius)
