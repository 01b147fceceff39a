"""Measuring: what runs, in what order, and that a pool which mistreats a job is caught."""
import json
import os
import re
import unittest
from pathlib import Path

from tool import ToolTest

BRIEFLY = "--duration-ms 1 --repeats 1 --shapes 1:1 --work empty"


class Run(ToolTest):
    def add(self, name: str, **fields: object) -> str:
        """Returns the flags that add a contender, by default the faulty one with the fault `name`."""
        entry = {"name": name, "program": os.environ["BENCH_FAULTY"], "variant": name, **fields}
        self.write_json(f"{name}.json", {"contenders": [entry]})
        return f"--manifest {name}.json --contenders {name}"

    def test_a_sound_contender_passes_every_workload(self) -> None:
        output = self.tool(f"{BRIEFLY} {self.add('sound')} --workloads throughput,back-to-back,idle,memory")
        self.assertEqual(len(re.findall(r"^sound +-?\d", output, re.MULTILINE)), 4)

    def test_a_lost_job_fails_the_run(self) -> None:
        output = self.tool(f"{BRIEFLY} {self.add('loses')} --timeout-s 9", 1)
        self.assertIn("jobs were lost: ", output)
        self.assertRegex(output, r"loses +FAILED")

    def test_a_repeated_job_fails_each_workload(self) -> None:
        workloads = "throughput,back-to-back,idle,open-loop,memory"
        for fault in ("repeats", "repeats-late"):
            output = self.tool(f"{BRIEFLY} {self.add(fault)} --workloads {workloads} --loads 50", 1)
            self.assertEqual(output.count("jobs were repeated"), 5)

    def test_a_loss_is_not_hidden_by_a_repeat(self) -> None:
        self.assertIn("lost and others repeated", self.tool(f"{BRIEFLY} {self.add('swaps')}", 1))

    def test_each_way_to_mistreat_a_mixed_job_fails_the_run(self) -> None:
        flags = f"{BRIEFLY} --workloads mixed --timeout-s 3"
        self.assertRegex(self.tool(f"{flags} {self.add('sound', mixed=True)}"), r"\nsound +\d")
        for fault, message in {
            "loses": "jobs were lost", "damages": "was damaged", "miscalls": "its own function",
            "copies-twice": "had not answered", "forgets-done": "callbacks were lost or repeated",
            "repeats-done": "callbacks were lost or repeated", "ends-late": "before its last callback",
        }.items():
            with self.subTest(fault):
                self.assertIn(message, self.tool(f"{flags} {self.add(fault, mixed=True)}", 1))

    def test_only_contenders_that_say_so_run_mixed_jobs(self) -> None:
        flags, mutex = f"{BRIEFLY} --workloads mixed", Path(os.environ["BENCH_TOOL"]).with_name("bench-mutex")
        self.assertIn("none of these contenders", self.tool(f"{flags} {self.add('sound')}", 2))
        boaster = self.add("boasts", program=str(mutex), mixed=True)
        self.assertIn("does not define contender_submit_mixed", self.tool(f"{flags} {boaster}", 1))

    def test_a_suite_picks_contenders_for_each_case_unless_the_user_names_some(self) -> None:
        def ran(flags: str) -> set[str]:
            self.tool(f"--suite short-jobs --duration-ms 1 --repeats 1 --json r.json {flags}")
            saved = json.loads((self.folder / "r.json").read_text())
            return {each["contender"] for each in saved["measurements"]}

        features = ran("--workloads features")
        self.assertLessEqual({"ringpool+children", "ringpool-unordered+16-keys"}, features)
        self.assertFalse({"ringpool", "ringpool+timing"} & features)
        self.assertEqual(ran("--workloads features --contenders ringpool+timing"), {"ringpool+timing"})

    def test_the_watchdog_ends_a_run_that_hangs(self) -> None:
        self.assertIn("no result within", self.tool(f"{BRIEFLY} {self.add('hangs')} --timeout-s 3", 1))

    def test_a_crash_fails_that_contender_only(self) -> None:
        output = self.tool(f"{BRIEFLY} {self.add('dies')},mutex", 1)
        self.assertRegex(output, r"dies failed in throughput 1:1.*: Killed")
        self.assertRegex(output, r"mutex +\d")

    def test_a_contender_that_does_other_work_is_refused(self) -> None:
        self.write_program("lazy", """print('{"job_ns": 1, "digest": 1}')""")
        output = self.tool(f"{BRIEFLY} {self.add('lazy', program='lazy')}", 2)
        self.assertIn("does not compute the same", output)

    def test_a_missing_contender_is_shown_as_skipped(self) -> None:
        output = self.tool(f"{BRIEFLY} {self.add('absent', program='nowhere')},mutex")
        self.assertIn("Skipped (not built): absent", output)

    def test_a_contender_that_cannot_run_here_is_skipped_and_fails_nothing(self) -> None:
        output = self.tool(f"{BRIEFLY} {self.add('declines')},mutex --repeats 2")
        self.assertIn("Skipped (needs a newer library): declines", output)
        self.assertNotIn("FAILED", output)

    def test_the_round_trip_is_timed_before_each_case_of_each_round(self) -> None:
        output = self.tool(f"{BRIEFLY} --contenders mutex --shapes 1:1,1:2 --repeats 2 --verbose "
                           "--json r.json")
        self.assertEqual(re.findall(r"bench-(round-trip|mutex)'? --(?!workload=job)", output),
                         ["round-trip", "mutex"] * 4)
        self.assertEqual(len(json.loads((self.folder / "r.json").read_text())["round_trips_ns"]), 2)

    def test_the_baseline_suite_runs_only_ringpool_and_the_baseline(self) -> None:
        if re.search(r"^baseline ", self.tool("list"), re.MULTILINE):
            self.skipTest("this build has a baseline of its own")
        self.assertIn("needs a baseline", self.tool(f"{BRIEFLY} --suite baseline", 2))
        self.add("baseline", role="baseline")
        output = self.tool(f"{BRIEFLY} --suite baseline --manifest baseline.json --workloads back-to-back")
        self.assertEqual(re.findall(r"^(\S+) +[\d.,]+ +[\d.,]+ +[\d.,]+$", output, re.MULTILINE),
                         ["ringpool", "baseline"])
        self.assertIn("against the baseline", output)

    def test_contenders_take_turns_and_change_leader(self) -> None:
        output = self.tool(f"{BRIEFLY} --contenders ringpool,mutex --repeats 3 --verbose")
        self.assertEqual(re.findall(r"bench-(\w+)'? --workload=throughput", output),
                         ["ringpool", "mutex", "mutex", "ringpool", "ringpool", "mutex"])

    def test_a_contender_runs_only_the_cases_it_can(self) -> None:
        flags = self.add("sound", unbounded=True, one_submitter=True)
        cases = "--shapes 1:2,2:2 --capacities 16,1024"
        output = self.tool(f"{BRIEFLY} {flags} {cases} --repeats 2 --json r.json")
        self.assertIn("sound†", output)
        saved = json.loads((self.folder / "r.json").read_text())
        self.assertEqual((saved["format"], saved["version"]), ("ringpool-bench", 1))
        [only] = saved["measurements"]
        self.assertEqual((only["case"]["submitters"], only["case"]["capacity"]), (1, 1024))
        self.assertEqual(len(only["samples"]["jobs_per_second"]), 2)
        self.assertIn(output[:output.index("Medians")], self.tool("report r.json"))

    def test_bad_arguments_are_refused_before_anything_runs(self) -> None:
        for arguments, message in {
            "--shapes 2": "is not submitters:workers", "--shapes 0:1": "from 1 to 4096",
            "--work 3us": "is not one of", "--contenders mutx": "unknown contender 'mutx'",
            "--repeats 0": "from 1 to", "--json no/such/r.json": "cannot write",
            "--loads 50": "needs --workloads open-loop", "--manifest none.json": "No such file",
        }.items():
            output = self.tool(arguments, 2)
            self.assertIn(message, output)
            self.assertNotIn("round 1", output)


if __name__ == "__main__":
    unittest.main()
