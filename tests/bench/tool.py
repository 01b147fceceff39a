"""Runs ringpool-bench as a user does, in a folder of the test's own."""
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class ToolTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def tool(self, arguments: str, status: int = 0) -> str:
        """Returns standard output followed by standard error."""
        run = subprocess.run([sys.executable, os.environ["BENCH_TOOL"], *arguments.split()], cwd=self.folder,
                             capture_output=True, encoding="utf-8", timeout=200)
        self.assertEqual(run.returncode, status, run.stderr)
        self.assertNotIn("Traceback", run.stderr)
        return run.stdout + run.stderr

    def write_program(self, name: str, source: str) -> None:
        """Writes a Python program that can be run by its path."""
        program = self.folder / name
        program.write_text(f"#!{sys.executable}\nimport sys\n{source}\n", "utf-8")
        program.chmod(0o755)

    def write_json(self, name: str, value: object) -> None:
        (self.folder / name).write_text(json.dumps(value))
