"""Finds the place of a fault in the library's sources, whichever file it is in and however it is laid out."""
import re
from pathlib import Path
from typing import Iterator, NamedTuple

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
TOKEN = re.compile(r"\.\.\.|\w+|\S")
DEEPEST_PARENTHESES = 5


class Place(NamedTuple):
    path: Path
    start: int
    end: int


def without_comments(text: str) -> str:
    """Blanks them out, so that every offset stays as it was."""
    return COMMENT_OR_STRING.sub(lambda found: found[0] if found[0][0] == '"' else " " * len(found[0]), text)


def pattern_of(code: str) -> "re.Pattern[str]":
    """It matches the same tokens. `...` stands for as little as will do of one statement, with whole pairs of
    parentheses."""
    inside = "[^()]"
    for _ in range(DEEPEST_PARENTHESES):
        inside = rf"(?:[^();]|\({inside}*\))"
    parts = [rf"\b{token}\b" if re.match(r"\w", token) else re.escape(token) for token in TOKEN.findall(code)]
    return re.compile(r"\s*".join(f"{inside}*?" if part == re.escape("...") else part for part in parts))


class Sources:
    def __init__(self, folder: Path) -> None:
        self.texts = {path: without_comments(path.read_text()) for path in sorted(folder.rglob("*.[ch]"))}

    def bodies(self, function: str) -> Iterator[Place]:
        """Static functions in different files may share a name."""
        definition = re.compile(rf"^\w[^;{{}}()]*\b{function}\([^;{{}}]*\n(\{{\n.*?\n\}})", re.M | re.DOTALL)
        for path, text in self.texts.items():
            if f"{function}(" in text:
                yield from (Place(path, *found.span(1)) for found in definition.finditer(text))

    def find(self, function: str, code: str) -> list[Place]:
        pattern = pattern_of(code)
        return [Place(path, *found.span()) for path, start, end in self.bodies(function)
                for found in pattern.finditer(self.texts[path], start, end)]
