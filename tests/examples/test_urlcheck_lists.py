"""What urlcheck makes of its lists and options."""

import re
import string
import urllib.parse

from website import UrlcheckTest, lines


class Lists(UrlcheckTest):
    def test_messy_lists_read_like_clean_ones(self) -> None:
        a, b = self.site.url("ok/a"), self.site.url("ok/b#part")
        messy = {
            "CRLF": f"{a}\r\n{b}\r\n".encode(),
            "CR": f"{a}\r{b}\r".encode(),
            "no final newline": f"{a}\n{b}".encode(),
            "byte-order marks of joined files": f"\ufeff{a}\r\n\ufeff{b}\r\n".encode(),
            "blank lines": f"\n\n{a}\n \t\n\r\n{b}\n\n".encode(),
            "comments": f"\ufeff# first\n{a}  # why\n  #{self.site.url('ok/c')}\n{b}\t#\n".encode(),
            "a comment in Latin-1": f"# caf\xe9\n{a}\n{b}\n".encode("latin-1"),
            "stray spaces": f"  {a} \t\n\xa0{b}\u200b\u3000\n".encode(),
            "direction marks": f"\u202a{a}\u202c\n\u200e{b}\u200f # why\n".encode(),
        }
        for name, listing in messy.items():
            with self.subTest(name):
                self.site.hits.clear()
                program = self.urlcheck(0, listing)
                self.assert_results(program, {a: "UP", b: "UP"})
                self.assertEqual(program.stderr.text(), "2 up, 0 down, 0 unknown\n")
                self.assertEqual(self.site.hits, {"/ok/a": 1, "/ok/b": 1})

    def test_malformed_lines_are_reported_by_number_and_the_rest_run(self) -> None:
        good = self.site.url("ok").encode()
        malformed = {
            good[len("http://"):]: "does not start with http",
            good.replace(b"//", b"///"): "has no host",
            good.replace(b"/ok", b"x/ok"): "Port number",
            good + b" " + good: "more than one word",
            good + b"/\x1b[2J": "control character",
            good + "/\x9b2J".encode(): "control character",
            good + "/\u202egpj.exe".encode(): "control character",
            good + "\ufeff".encode() + good: "more than one word",
            good + b"/caf\xe9": "not UTF-8",
            good + b"/\0": "zero byte",
            good + b"/" * 20000: "too long",
        }
        program = self.urlcheck(1, b"\r\n".join([b"# heading", b"", *malformed, good]))
        self.assert_results(program, {good.decode(): "UP"})
        *reports, summary = program.stderr.text().splitlines()
        self.assertEqual(summary, f"1 up, 0 down, 0 unknown, {len(malformed)} malformed")
        for number, problem in enumerate(malformed.values(), start=3):
            self.assertRegex(reports[number - 3], f"^urlcheck: standard input: line {number}: .*{problem}")
        self.assertEqual(self.site.hits, {"/ok": 1})

    def test_a_url_outside_ascii_is_sent_percent_encoded_and_printed_as_written(self) -> None:
        texts = {"an accent": "caf\xe9",
                 "Persian with a non-joiner": "\u0645\u06cc\u200c\u0631\u0648\u0645",
                 "Khmer with a zero-width space": "\u1780\u200b\u1781",
                 "joined emoji": "\U0001f469\u200d\U0001f4bb",
                 "a recent emoji": "\U0001fae9",
                 "a character that is not assigned yet": "\U0001faff",
                 "partly encoded already": "%20a+b&c=%2f\xe9"}
        for name, text in texts.items():
            with self.subTest(name):
                self.site.hits.clear()
                path = f"ok/{text}?q={text}"
                self.check(0, {self.site.url(f"{path}#{text}"): "UP"})
                expected = urllib.parse.quote(f"/{path}", safe=string.punctuation)
                self.assertEqual([hit.lower() for hit in self.site.hits], [expected.lower()])

    def test_utf16_gets_one_message_with_the_fix(self) -> None:
        program = self.urlcheck(2, lines(self.site.url("ok"), self.site.url("ok")).decode().encode("utf-16"))
        self.assertRegex(program.stderr.text(), r"\Aurlcheck: .*UTF-16.*save the list as UTF-8\n\Z")

    def test_a_file_is_read_instead_of_standard_input(self) -> None:
        (self.folder / "urls").write_bytes(lines(self.site.url("ok/file")))
        piped = lines(self.site.url("ok/piped"))
        self.assert_results(self.urlcheck(0, piped, "urls"), {self.site.url("ok/file"): "UP"})
        self.assert_results(self.urlcheck(0, piped, "-"), {self.site.url("ok/piped"): "UP"})

    def test_an_empty_list_is_an_error_and_has_no_default_urls(self) -> None:
        program = self.urlcheck(2, b"# nothing yet\n")
        self.assertEqual(program.stdout.text() + program.stderr.text(), "urlcheck: the list holds no URLs\n")


class Options(UrlcheckTest):
    def test_help_names_every_option(self) -> None:
        named = re.findall(r"^  (--[\w-]+)", self.urlcheck(0, b"", "--help").stdout.text(), re.MULTILINE)
        self.assertEqual(named, ["--workers", "--per-host", "--rate", "--timeout", "--retries", "--help"])

    def test_bad_arguments_are_named_and_nothing_is_checked(self) -> None:
        cases = {"--workers=0": "--workers", "--workers=2x": "--workers", "--retries=-1": "--retries",
                 "--timeout=0": "--timeout", "--timeout=nan": "--timeout", "--fast": "--fast",
                 "--per-host=0": "--per-host", "--rate=0": "--rate", "--rate=1,5": "--rate",
                 "missing": "missing: No such file", ".": "Is a directory", "a b": "give one list"}
        for arguments, message in cases.items():
            with self.subTest(arguments):
                program = self.urlcheck(2, lines(self.site.url("ok")), *arguments.split())
                self.assertIn(message, program.stderr.text())
        self.assertEqual(self.site.hits, {})
