"""The simulate command, with a simulator whose figures are known."""
import unittest
from xml.etree import ElementTree

from tool import ToolTest

RUN = "simulate --simulator load --shapes 1:2,4:12"
PAGE = "".join(f"<!-- ringpool-bench: {name} -->\nStale {name}.\n<!-- /ringpool-bench -->\n"
               for name in ("chart:many-cores", "simulated", "tables"))


class Simulate(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.write_program("load", """
contender, kind, submitters, workers, job_ns = sys.argv[1:]
if kind == "broken":
    sys.exit("no such kind")
print("fast" if kind == "garbled" else int(workers) * 500 / int(job_ns) + int(submitters), "M jobs/s")""")

    def test_the_table_has_each_kind_that_a_contender_can_run(self) -> None:
        output = self.tool(f"{RUN} --contenders ringpool,mutex --kinds plain,keyed --job-ns 2000")
        self.assertTrue(output.startswith("Simulated: "))
        self.assertEqual([line.split() for line in output.splitlines()[2:-1]],
                         [["ideal", "1.00", "6.00"], ["ringpool", "plain", "1.50", "7.00"],
                          ["ringpool", "keyed", "1.50", "7.00"], ["mutex", "plain", "1.50", "7.00"]])

    def test_a_share_of_the_ideal_becomes_a_rate(self) -> None:
        self.write_program("load", "print('0.75 of ideal')")
        self.assertRegex(self.tool(f"{RUN} --contenders ringpool --kinds fib"), r"fib +1.50 +9.00\n")

    def test_a_failed_run_is_shown_and_fails_the_command(self) -> None:
        output = self.tool(f"{RUN} --contenders ringpool --kinds broken,garbled,plain", 1)
        self.assertRegex(output, r"broken +FAILED +FAILED\n.*garbled +FAILED +FAILED\n.*plain +2.00 +10.0\n")
        self.assertIn("ringpool failed in simulated broken 4:12: no such kind", output)

    def test_simulated_and_measured_files_each_fill_only_their_own_regions(self) -> None:
        page = self.folder / "doc.md"
        page.write_text(PAGE)
        self.tool(f"{RUN} --kinds plain --json s.json")
        self.tool("report s.json --document doc.md")
        simulated, rest = page.read_text("utf-8").split("Stale")
        self.assertTrue(rest.startswith(" tables"))
        self.assertIn("| ck_ring | plain | 2.00 | 10.0 |", simulated)
        chart = ElementTree.parse(self.folder / "docs/charts/many-cores.svg")
        self.assertLessEqual({"Many cores, simulated", "ringpool-unordered", "4:12", "10.0"},
                             {element.text for element in chart.iter()})

        self.tool("--contenders mutex --shapes 1:1 --work empty --duration-ms 1 --repeats 1 --json r.json")
        self.tool("report r.json --document doc.md")
        self.assertTrue(page.read_text("utf-8").startswith(simulated))
        self.assertNotIn("Stale", page.read_text("utf-8"))

    def test_two_simulations_can_be_compared(self) -> None:
        self.tool(f"{RUN} --contenders ringpool --kinds mixed --json old.json")
        self.write_program("load", "print('2.00 M jobs/s')")
        self.tool(f"{RUN} --contenders ringpool --kinds mixed,plain --json new.json")
        self.assertRegex(self.tool("compare old.json new.json", 1),
                         r"mixed 1:2.* 1.00× +same\n.*mixed 4:12.* 0.20× +worse\n0 better")

    def test_bad_arguments_are_refused(self) -> None:
        for arguments, message in {"--simulator none": "no simulator at none", "--job-ns 0": "from 1 to",
                                   "--contenders go": "is not one of", "--json no/r.json": "cannot write",
                                   "--contenders mutex --kinds keyed": "none of these"}.items():
            self.assertIn(message, self.tool(f"{RUN} {arguments}", 2))


if __name__ == "__main__":
    unittest.main()
