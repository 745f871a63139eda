"""One start of a test runner, written as JSON lines while it happens."""

from __future__ import annotations

import json
import os
import re

# Tests may replace these, or hide the real file system.
from os import getpid, write
from os.path import isabs, normpath

with open(os.path.join(os.path.dirname(__file__), "settings.json"), encoding="utf-8") as file:
    SETTINGS = json.load(file)
ROOT: str = SETTINGS["root"]
# Every adapter sets this, so that a runner which a test starts leaves no report. Here its value is
# the runner's process id, by which xdist's workers know that they belong to the same run.
INSIDE = "DONEGATE_INSIDE_TEST"
MESSAGE_LIMIT = 4000
encode = json.JSONEncoder(ensure_ascii=False).encode


def relative(path: object) -> str:
    text = normpath(str(path))
    return text[len(ROOT) + 1 :] if text.startswith(ROOT + "/") else text


def in_project(path: object) -> bool:
    text = relative(path)
    return not isabs(text) and not text.startswith("<") and "-packages/" not in text


def is_wanted(test_id: str) -> bool:
    dotted = re.sub(r"\.py::|::|/", ".", test_id)
    wanted = [entry[2:] if entry.startswith("./") else entry for entry in SETTINGS["filter"]]
    return not wanted or any(entry in test_id or entry in dotted for entry in wanted)


def shorten(message: str) -> str:
    half = MESSAGE_LIMIT // 2
    return message if len(message) <= MESSAGE_LIMIT else f"{message[:half]}\n…\n{message[-half:]}"


class Report:
    def __init__(self, runner: str) -> None:
        self.pid = getpid()
        self.outer = os.environ.get(INSIDE)
        self.controls: dict[str, bool] = {}
        os.environ[INSIDE] = str(self.pid)
        folder = SETTINGS["reports"]
        name = f"{len(os.listdir(folder)):05}-{self.pid}.jsonl"
        self.file = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.add("start", runner=runner)

    def add(self, event: str, **fields: object) -> None:
        # A test may fork, and its child may run on.
        if getpid() == self.pid:
            line = encode({"event": event, **fields})
            write(self.file, (line + "\n").encode(errors="replace"))

    def test(self, name: tuple[str, str | None], outcome: str, why: str, at: str | None) -> None:
        id, file = name
        self.add("test", id=id, file=file, outcome=outcome, message=shorten(why), location=at)

    def error(self, scope: str, file: str | None, message: str) -> None:
        self.add("error", scope=scope, file=file, message=shorten(message))

    def control(self, name: str, held: bool) -> None:
        if self.controls.get(name) not in (held, False):
            self.controls[name] = held
            self.add("control", name=name, held=held)

    def end(self, complete: bool) -> None:
        self.add("end", complete=complete)
        if self.outer is None:
            os.environ.pop(INSIDE, None)
