"""Includes under src/ point down the layers of the architecture map, and form no cycle."""

import graphlib
import re
import unittest
from pathlib import Path

SRC = Path(__file__).resolve().parents[2] / "src"

# A file may include its own layer and those with a lower number. Files directly in src/ are the top.
LAYERS = {"sys": 0, "sync": 1, "ring": 2, "job": 2, "lane": 3, "sched": 4, "pool": 5, "queue": 5, "": 6}

Graph = dict[str, list[str]]


def read_includes() -> Graph:
    return {
        str(path.relative_to(SRC)): re.findall(r'^\s*#\s*include\s*"(.*)"', path.read_text("utf-8"), re.M)
        for path in SRC.rglob("*.[ch]")
    }


def layer(file: str) -> str:
    return file.split("/")[0] if "/" in file else ""


def forbidden_includes(graph: Graph) -> list[tuple[str, str]]:
    return [
        (file, header)
        for file, headers in graph.items()
        for header in headers
        if layer(header) != layer(file) and LAYERS[layer(header)] >= LAYERS[layer(file)]
    ]


class Layers(unittest.TestCase):
    def setUp(self) -> None:
        self.graph = read_includes()
        self.assertTrue(any(self.graph.values()), "found no includes")

    def test_every_folder_is_a_layer(self) -> None:
        self.assertEqual({layer(file) for file in self.graph} - LAYERS.keys(), set())

    def test_includes_are_relative_to_src(self) -> None:
        self.assertEqual({name for names in self.graph.values() for name in names} - self.graph.keys(), set())

    def test_includes_point_down(self) -> None:
        self.assertEqual(forbidden_includes(self.graph), [])

    def test_includes_form_no_cycle(self) -> None:
        graphlib.TopologicalSorter(self.graph).prepare()

    def test_upward_and_sideways_includes_are_noticed(self) -> None:
        graph = {"sync/a.c": ["sys/b.h", "sync/a.h", "job/c.h"], "queue/d.c": ["pool/e.h"]}
        self.assertEqual(forbidden_includes(graph), [("sync/a.c", "job/c.h"), ("queue/d.c", "pool/e.h")])


if __name__ == "__main__":
    unittest.main()
