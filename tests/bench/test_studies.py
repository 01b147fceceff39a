"""The runner of studies, with programs whose output is known."""
import json
import re
import unittest

from tool import ToolTest

RUN = "--studies list.tsv --workloads overload,gzip --timeout-s 60"

# Its value is the square of how many times any contender has run.
COUNTER = r"""
with open("count", "a") as count:
    count.write("x")
    print("two words", "rate", count.tell() ** 2, "jobs/s", sep="\t")
"""


class Studies(ToolTest):
    def list_programs(self, *lines: str) -> None:
        """Saves them as a Windows editor would."""
        (self.folder / "list.tsv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))

    def test_contenders_take_turns_and_their_medians_are_saved_and_reported(self) -> None:
        self.write_program("a program", COUNTER)
        self.list_programs("overload\tringpool\t'./a program' 1", "", "overload\tother\t'./a program' 2",
                           "timers\tringpool\tnowhere")
        output = self.tool(f"{RUN} --repeats 3 --json r.json")
        row = re.compile(r"two words +rate, jobs/s +16.0 ±75% +9.00 ±178%")
        self.assertRegex(output, row)
        self.assertRegex(self.tool("report r.json"), row)
        saved = json.loads((self.folder / "r.json").read_text())
        self.assertEqual(saved["version"], 1)
        self.assertEqual([entry["figures"][0]["samples"] for entry in saved["studies"]],
                         [[1, 16, 25], [4, 9, 36]])

    def test_a_paced_study_runs_again_at_half_of_the_lowest_rate(self) -> None:
        self.write_program("paced", r"print('paced' if sys.argv[2:] else 'best', 'rate', sys.argv[-1], 'a/s',"
                                    r" sep='\t')")
        self.list_programs("service\tringpool\t./paced 300", "service\tslow\t./paced 90",
                           "service\tbroken\t./paced nonsense")
        output = self.tool("--studies list.tsv --workloads service --repeats 1 --timeout-s 60", 1)
        self.assertRegex(output, r"best +rate, a/s +300 +90.0 +FAILED")
        self.assertRegex(output, r"paced +rate, a/s +45.0 +45.0 +FAILED")

    def test_goodput_has_a_table_and_a_chart_by_load(self) -> None:
        self.write_program("loads", r"""
for load in 0.5, 10:
    print(f"{load} times the load", "goodput", 99 - load, "%", sep="\t")
    print(f"{load} times the load", "wait p99", 3000 * load, "\u00b5s", sep="\t")
""")
        self.list_programs("goodput\tringpool\t./loads")
        self.tool("--studies list.tsv --workloads goodput --repeats 1 --timeout-s 60 --json r.json")
        self.assertRegex(self.tool("report r.json --regions goodput"),
                         r"0.5x +10x\n(.*\n)?goodput, % +ringpool +98.5 +89.0\n"
                         r"wait p99, ms +ringpool +1.50 +30.0")
        (self.folder / "doc.md").write_text("<!-- ringpool-bench: chart:goodput --><!-- /ringpool-bench -->")
        self.tool("report r.json --document doc.md")
        self.assertIn(">10x<", (self.folder / "docs/charts/goodput.svg").read_text("utf-8"))

    def test_contenders_can_be_chosen(self) -> None:
        self.write_program("counter", COUNTER)
        self.list_programs("gzip\tringpool\tnowhere", "gzip\tserial\t./counter")
        self.assertRegex(self.tool(f"{RUN} --repeats 1 --contenders serial"), r"Figure +serial\n")

    def test_a_program_that_fails_or_prints_nonsense_fails_alone(self) -> None:
        self.write_program("counter", COUNTER)
        for source, message in {"sys.exit('wrong sum')": "wrong sum", "pass": "no output",
                                "print('fast')": "unreadable output: 'fast'",
                                r"print('a\tb\tnan\ts')": "unreadable output"}.items():
            self.write_program("bad", source)
            self.list_programs("gzip\tgood\t./counter", "gzip\tbad\t./bad")
            output = self.tool(f"{RUN} --repeats 1", 1)
            self.assertIn(f"bad failed in gzip: {message}", output)
            self.assertRegex(output, r"jobs/s +[\d.]+ +FAILED")

    def test_a_bad_list_is_refused_before_anything_runs(self) -> None:
        for line, message in {"gzip a b": "expected a study", "gzip\tb\t": "expected a study",
                              "gzip\tb\t'open": "expected a study", "zip\tb\tc": "unknown study 'zip'",
                              "gzip\ta\tc": "gzip already has a contender named a"}.items():
            self.list_programs("gzip\ta\tb", line)
            output = self.tool(RUN, 2)
            self.assertIn(f"list.tsv:2: {message}", output)
            self.assertNotIn("round 1", output)


if __name__ == "__main__":
    unittest.main()
