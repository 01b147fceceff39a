"""Reports and comparisons, from result files whose figures are known."""
import json
import re
import shutil
import statistics
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tool import ToolTest

ROOT = Path(__file__).resolve().parents[2]
END = "<!-- /ringpool-bench -->"
RATE = "jobs_per_second"


def measured(name: str, metric: str, samples: list[float], **case: object) -> dict[str, Any]:
    case = {"workload": "throughput", "work": "empty", "submitters": 2, "workers": 2, "capacity": 1024,
            "cpus": 2, **case}
    return {"case": case, "contender": name, "samples": {metric: samples}, "failure": ""}


def result_file(*measurements: dict[str, Any]) -> dict[str, Any]:
    roles = {"ringpool": "subject", "ringpool-unordered": "subject", "scaling": "scaling",
             "baseline": "baseline", "ringpool+done": "feature", "baseline+done": "feature"}
    names = dict.fromkeys(each["contender"] for each in measurements)
    return {"format": "ringpool-bench", "version": 1, "machine": {"cpus": 2}, "settings": {},
            "job_ns": {"1us": {"ringpool": 1000}}, "measurements": measurements,
            "contenders": [{"name": name, "role": roles.get(name, "peer"), "tuned": name == "tuned"}
                           for name in names]}


def studied(name: str, **values: float) -> dict[str, Any]:
    units = {"rate": "MB/s", "wait": "µs", "share": "%"}
    return {"study": "sharing", "contender": name, "failure": "",
            "figures": [{"case": "<c>", "metric": metric, "unit": units[metric], "samples": [value]}
                        for metric, value in values.items()]}


class Report(ToolTest):
    def region(self, name: str, *measurements: dict[str, Any], **additions: object) -> str:
        self.write_json("r.json", {**result_file(*measurements), **additions})
        document = self.folder / "doc.md"
        document.write_text(f"<!-- ringpool-bench: {name} -->\n{END}\n")
        self.tool("report r.json --document doc.md")
        return document.read_text(encoding="utf-8")

    def table(self, name: str, *measurements: dict[str, Any], **additions: object) -> str:
        """One table as a terminal shows it, with a bar on each side of every cell."""
        self.write_json("r.json", {**result_file(*measurements), **additions})
        lines = self.tool(f"report r.json --regions {name}").splitlines()
        return "\n".join(f"| {re.sub('  +', ' | ', line)} |" for line in lines)

    def test_the_published_page_and_charts_come_from_the_published_results(self) -> None:
        pages = [ROOT / "BENCHMARKS.md", ROOT / "benchmarks/TABLES.md"]
        (self.folder / "benchmarks").mkdir()
        for page in pages:
            shutil.copy(page, self.folder / page.relative_to(ROOT))
        for results in ROOT.glob("benchmarks/*.json"):
            shutil.copy(results, self.folder)
            self.tool(f"report {results.name} --document BENCHMARKS.md --document benchmarks/TABLES.md")
        for published in (*pages, *ROOT.glob("docs/charts/*")):
            with self.subTest(published.name):
                rebuilt = self.folder / published.relative_to(ROOT)
                self.assertEqual(rebuilt.read_text("utf-8"), published.read_text("utf-8"))

    def test_a_file_of_release_0_1_opens_whole(self) -> None:
        old = json.loads(Path(shutil.copy(ROOT / "tests/bench/release-0.1.json", self.folder)).read_text())
        regions = "tables chart:headline chart:throughput-1us chart:back-to-back chart:light-load"
        document = self.folder / "doc.md"
        document.write_text("".join(f"<!-- ringpool-bench: {name} -->{END}\n" for name in regions.split()))
        self.tool("report release-0.1.json --document doc.md")
        text = document.read_text("utf-8")
        self.assertNotIn("Not measured", text)
        self.assertEqual(len(list(self.folder.glob("docs/charts/*.svg"))), 4)
        for entry in old["measurements"]:
            for metric, samples in entry["samples"].items():
                if metric != "jobs" and (median := statistics.median(samples)):
                    with self.subTest(entry["contender"], case=entry["case"], metric=metric):
                        spread = (max(samples) - min(samples)) / 2 / median
                        self.assertRegex(text, rf"\| {re.escape(entry['contender'])}†? \|.* ±{spread:.0%}"
                                         if entry["contender"] != "scaling" else f"names .* ±{spread:.0%}")

    def test_the_summary_sets_stock_and_tuned_peers_apart(self) -> None:
        text = self.region("summary", *(
            measured(name, RATE, [rate * 1e6], submitters=size, workers=size)
            for size, rates in ((1, (40, 10, 32)), (2, (30, 12, 6)))
            for name, rate in zip(("ringpool", "go", "tuned"), rates)))
        self.assertIn("| 1:1 to 2:2 | 30.0 to 40.0 | 2.50× to 4.00× | 1.25× to 2.50× | tuned, go |", text)

    def test_the_summary_compares_like_with_like_round_by_round(self) -> None:
        rates = {"ringpool": (10, 20, 60), "go": (5, 40, 30), "ringpool-unordered": (90,), "tbb": (72,)}
        text = self.region("summary", *(measured(name, RATE, [rate * 1e6 for rate in samples])
                                        for name, samples in rates.items()),
                           studies=[{**studied(name, rate=rate), "study": "service"}
                                    for name, rate in (("ringpool", 300), ("go", 200))])
        self.assertIn("| plain, empty | 1,024 | 2:2 | 20.0 | 2.00× | 2.00× | go |", text)
        self.assertIn("| plain, empty | 1,024 | 2:2 | 90.0 | 1.25× | 1.25× | tbb |", text)
        self.assertIn("| rate, MB/s | 300 | 200 |", text)

    def test_mixed_jobs_are_set_against_the_same_job_in_the_peers(self) -> None:
        runs = [measured("ringpool", RATE, [12e6], workload="mixed"), measured("go", RATE, [30e6]),
                measured("go", RATE, [8e6], workload="mixed")]
        self.assertIn("| mixed, empty | 1,024 | 2:2 | 12.0 | 1.50× | 1.50× | go |",
                      self.region("summary", *runs))
        self.assertIn("| ringpool / best peer | 1.50× |", self.table("mixed", *runs))
        self.region("chart:mixed", *runs)
        words = {each.text for each in ElementTree.parse(self.folder / "docs/charts/mixed.svg").iter()}
        self.assertEqual(words & {"12.0", "8.00", "30.0"}, {"12.0", "8.00"})

    def test_both_pools_are_set_against_the_baseline_and_the_best_peer_round_by_round(self) -> None:
        rates = {"baseline": [1e6, 2e6, 4e6], "ringpool": [2e6, 2e6, 8e6],
                 "ringpool-unordered": [3e6, 6e6, 4e6]}
        text = self.table("both-pools", *(measured(name, RATE, each) for name, each in rates.items()),
                          measured("go", RATE, [1e6] * 3), measured("tbb", RATE, [4e6] * 3),
                          *(measured(f"{name}+done", RATE, rates[name], workload="features")
                            for name in ("ringpool", "baseline")))
        place = "2:2 | empty jobs, capacity 1,024, 2 CPUs"
        for row in (f"| plain | {place} | 2.00 | 2.00 | 4.00 | 2.00× | 3.00× | 1.50× |",
                    f"| done | {place} | 2.00 | 2.00 | - | 2.00× | - | - |",
                    f"| plain | {place} | tbb | 4.00 | 0.50× | 0.50× | 1.00× |"):
            self.assertIn(row, text)

    def test_clear_losses_keep_the_worst_case_whose_runs_do_not_overlap(self) -> None:
        text = self.region("clear-losses", *(
            measured(name, RATE, samples, submitters=submitters)
            for submitters, theirs in ((1, [12e6]), (2, [20e6]), (3, [9e6, 50e6, 50e6]), (4, [1e6]))
            for name, samples in (("ringpool", [10e6]), ("go", theirs))))
        self.assertIn("| 2:2 | M jobs/s | go | 10.0 | 20.0 | 2.00× |", text)
        self.assertEqual(text.count("×"), 1)

    def test_a_study_is_judged_by_its_units_and_against_peers_only(self) -> None:
        studies = [studied("ringpool", rate=10, wait=8, share=5), studied("tbb", rate=30, wait=4, share=1),
                   studied("glib", rate=5, wait=9, share=9), studied("serial", rate=99, wait=1),
                   studied("ringpool-queue", rate=99)]
        text = self.table("losses", studies=studies)
        self.assertIn("| rate, MB/s | tbb | 10.0 | 30.0 | 3.00× | no |", text)
        self.assertIn("| wait, µs | tbb | 8.00 | 4.00 | 2.00× | no |", text)
        self.assertEqual(text.count("×"), 2)
        self.region("chart:sharing", studies=studies)
        chart = ElementTree.parse(self.folder / "docs/charts/sharing.svg")
        self.assertLessEqual({"<c>", "wait, µs", "glib", "9.00"}, {each.text for each in chart.iter()})

        self.write_json("new.json", {**result_file(), "studies": [studied("tbb", rate=60, wait=8, share=2)]})
        self.assertRegex(self.tool("compare r.json new.json", 1), r"MB/s .* better\n.*µs .* worse\n1 better")

    def test_the_baseline_is_compared_round_by_round(self) -> None:
        old = [10.0, 20, 40, 20, 10]
        for factors, cells in (([0.8] * 5, "0.80× | 0 of 5 | worse"), ([1.3] * 5, "1.30× | 5 of 5 | better"),
                               ([1.02] * 5, "1.02× | 5 of 5 | same"), ([0.5] * 4, "0.50× | 0 of 4 | unclear"),
                               ([0.8, 0.8, 0.8, 0.8, 1.1], "0.80× | 1 of 5 | unclear")):
            new = [factor * rate for factor, rate in zip(factors, old)]
            self.assertIn(cells, self.table("baseline", measured("ringpool", RATE, new),
                                            measured("baseline", RATE, old)))

    def test_round_trips_are_shown_by_round_and_in_the_conditions(self) -> None:
        trips = [[60, 240, 70], [], [100]]
        self.assertIn("| 1 | 70.0 | 60.0 to 240 |\n| 3 | 100 | 100 |",
                      self.table("round-trips", round_trips_ns=trips))
        self.assertIn("took 60.0 to 240 ns", self.region("conditions", round_trips_ns=trips))

    def test_tables_give_median_spread_and_ideal(self) -> None:
        text = self.region("tables", measured("ringpool", RATE, [1.7e6, 1.5e6, 1.4e6], work="1us"),
                           measured("go", RATE, [1e6], work="1us"))
        for row in ("| ringpool | **1.50 ±10%** |", "| ideal | 2.00 |", "| ringpool / best peer | 1.50× |"):
            self.assertIn(row, text)

    def test_rates_must_reach_their_targets_and_costs_stay_under(self) -> None:
        idle = {"workload": "idle", "submitters": 1}
        text = self.table("targets", measured("ringpool", RATE, [50e6]), measured("go", RATE, [20e6]),
                          measured("ringpool", "p50_ns", [130], **idle),
                          measured("mutex", "p50_ns", [100], **idle),
                          measured("ringpool", "cpu_ns_per_job", [110], **idle, workers=1),
                          measured("mutex", "cpu_ns_per_job", [100], **idle, workers=1))
        for row in ("| best peer: go | ≥ 2× | 2.50× | met |", "| go | ≥ 3× | 2.50× | missed |",
                    "| mutex | ≤ 1.2× | 1.30× | missed |", "| mutex | ≤ 1.2× | 1.10× | met |",
                    "2 of 4 met"):
            self.assertIn(row, text)

    def test_losses_name_every_peer_that_is_ahead_and_no_other(self) -> None:
        pace = {"workload": "back-to-back"}
        text = self.table("losses", measured("ringpool", RATE, [10e6]), measured("go", RATE, [20e6]),
                          measured("tbb", RATE, [10.1e6]), measured("mutex", RATE, [9e6]),
                          measured("ringpool", "p50_ns", [300], **pace),
                          measured("asio", "p50_ns", [100], **pace),
                          measured("mutex", "p50_ns", [900], **pace))
        self.assertIn("| go, tbb | 10.0 | 20.0 | 2.00× | no |", text)
        self.assertIn("| asio | 0.300 | 0.100 | 3.00× | no |", text)
        self.assertNotIn("mutex", text)

    def test_growth_is_set_against_n_log_n(self) -> None:
        text = self.table("scaling", *(
            measured("scaling", "cpu_ns", [cost], workload="scaling", work="names", size=size)
            for size, cost in ((10_000, 1e6), (100_000, 100e6))))
        self.assertIn("| 100× | 12.5× | 8.00× |", text)

    def test_names_stay_text_in_charts_markdown_and_terminals(self) -> None:
        name = "<b>a|b</b> & *c*\x1b[2J"
        self.assertIn("![", self.region("chart:headline", measured(name, RATE, [1e6])))
        chart = ElementTree.parse(self.folder / "docs/charts/headline.svg")
        words = [element.text for element in chart.iter()]
        self.assertIn("<b>a|b</b> & *c* [2J", words)
        self.assertIn(r"| \<b\>a\|b\</b\> \& \*c\* \[2J |",
                      self.region("tables", measured(name, RATE, [1])))
        self.assertNotIn("\x1b", self.tool("report r.json"))

    def test_only_regions_change_and_a_second_pass_changes_nothing(self) -> None:
        saved = json.dumps(result_file(measured("ringpool", RATE, [1e6])), indent=1).replace("\n", "\r\n")
        (self.folder / "r.json").write_bytes(saved.encode("utf-8-sig"))
        before = "\ufeffProse.\r\n<!-- ringpool-bench: tables -->".encode()
        after = f"{END}\r\nMore.".encode()
        document = self.folder / "doc.md"
        document.write_bytes(before + b"stale" + after)
        self.tool("report r.json --document doc.md")
        first = document.read_bytes()
        self.assertTrue(first.startswith(before) and first.endswith(after))
        self.assertNotIn(b"stale", first)
        self.assertEqual(first.count(b"\n"), first.count(b"\r\n"))
        self.tool("report r.json --document doc.md")
        self.assertEqual(document.read_bytes(), first)

    def test_a_document_with_bad_markers_is_left_alone(self) -> None:
        self.write_json("r.json", result_file(measured("ringpool", RATE, [1e6])))
        for text, message in {
            "Prose.": "has no region", f"<!-- ringpool-bench: speed -->{END}": "unknown region speed",
            "<!-- ringpool-bench: tables -->Prose.": "to end it",
            f"<!-- ringpool-bench: tables -->Prose.<!-- ringpool-bench: summary -->{END}": "to end it",
        }.items():
            (self.folder / "doc.md").write_text(text)
            self.assertIn(message, self.tool("report r.json --document doc.md", 2))
            self.assertEqual((self.folder / "doc.md").read_text(), text)

    def test_a_file_that_is_not_results_gets_a_clear_error(self) -> None:
        sound = result_file(measured("ringpool", RATE, [1e6]))
        for content, message in (([], "not a ringpool-bench result"), ({**sound, "version": 2}, "version 2"),
                                 ({**sound, "contenders": []}, "'ringpool' is missing"),
                                 (result_file(measured("go", RATE, [1], workers="2")), "workers is not of"),
                                 (result_file(measured("go", RATE, [float("nan")])), "not a number")):
            self.write_json("r.json", content)
            self.assertIn(message, self.tool("report r.json", 2))
        (self.folder / "r.json").write_text("{")
        self.assertIn("is not JSON", self.tool("report r.json", 2))

    def test_compare_tells_a_change_from_noise(self) -> None:
        self.write_json("old.json", result_file(measured("ringpool", RATE, [90, 100, 110])))
        for samples, verdict, status in (([103], "same", 0), ([70, 80, 95], "unclear", 0),
                                         ([120], "better", 0), ([80], "worse", 1)):
            self.write_json("new.json", result_file(measured("ringpool", RATE, list(samples))))
            self.assertRegex(self.tool("compare old.json new.json", status), rf"× +{verdict}\n")
        self.write_json("new.json", result_file(measured("go", RATE, [1])))
        self.assertIn("in common", self.tool("compare old.json new.json", 2))


if __name__ == "__main__":
    unittest.main()
