"""The files under src/ keep to the layers of the architecture map."""

import graphlib
import re
import unittest
from pathlib import Path

SRC = Path(__file__).resolve().parents[2] / "src"

# A file may include its own layer and those with a lower number. Files directly in src/ are the top.
LAYERS = {"sys": 0, "sync": 1, "ring": 2, "job": 2, "lane": 3, "family": 4, "split": 5, "sched": 6,
          "threads": 7, "blocking": 8, "pool": 9, "queue": 9, "": 10}

# Variables are named for their types, so this finds a field of a lane, or of something that is part of one.
LANE_FIELD = re.compile(r"\b(?:lane|shard|ring|stripe|taker|thread)(?:->|\.)(?![ch]\b)\w+")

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


def modules(graph: Graph) -> dict[str, set[str]]:
    """The same graph, with each source file and its header as one node."""
    merged: dict[str, set[str]] = {}
    for file, headers in graph.items():
        merged.setdefault(file[:-2], set()).update({header[:-2] for header in headers} - {file[:-2]})
    return merged


def lane_fields(source: str) -> list[str]:
    return LANE_FIELD.findall(re.sub(r"/\*.*?\*/", "", source, flags=re.S))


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

    def test_calls_between_files_go_one_way(self) -> None:
        graphlib.TopologicalSorter(modules(self.graph)).prepare()

    def test_only_the_lane_touches_its_fields(self) -> None:
        outside = [file for file in self.graph if LAYERS[layer(file)] > LAYERS["lane"]]
        touched = {file: lane_fields((SRC / file).read_text("utf-8")) for file in outside}
        self.assertEqual({file: fields for file, fields in touched.items() if fields}, {})

    def test_a_touched_field_is_noticed(self) -> None:
        source = "f(&pool->lane, member->lane.flags, ring->head); /* lane.c has lane->keys */"
        self.assertEqual(lane_fields(source), ["lane.flags", "ring->head"])

    def test_upward_and_sideways_includes_are_noticed(self) -> None:
        graph = {"sync/a.c": ["sys/b.h", "sync/a.h", "job/c.h"], "queue/d.c": ["pool/e.h"]}
        self.assertEqual(forbidden_includes(graph), [("sync/a.c", "job/c.h"), ("queue/d.c", "pool/e.h")])


if __name__ == "__main__":
    unittest.main()
