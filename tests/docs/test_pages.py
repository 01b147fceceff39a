"""Every code block of the documents builds against the installed library, and every link and name exists.

A block's language says how it is checked:

  c, cpp   compiled without warnings; run if it has a main, and compared with the next `output` block
  cmake    added to a project whose `app` target is the README's program, which is then built and run
  sh       passed to shellcheck
  json     parsed
  text     not checked

A C or C++ block that includes nothing gets the usual headers. A recipe for a bad day is run on one: if
bad_days/PAGE.FUNCTION.c exists, it is appended to the block of that page which defines that function.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
PAGES = MANUAL + sorted(ROOT.glob("benchmarks/**/*.md"))
BAD_DAYS = Path(__file__).with_name("bad_days")
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.M)

COMPILERS = {"c": ["gcc", "-std=gnu11"], "cpp": ["g++", "-std=c++17"]}
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
# Jobs in short examples often ignore a parameter.
TOLERATED = ["-Wno-unused-parameter"]
# Supplied to a block that includes nothing.
PRELUDE = "".join(
    f"#include <{name}.h>\n" for name in ["ringpool/ringpool", "errno", "stdio", "stdlib", "string"]
)
# A block that includes one of these headers is built with that pkg-config module.
MODULES = {"<glib-unix.h>": "glib-2.0", "<uv.h>": "libuv"}
WATCHDOG_SECONDS = 240


@dataclass
class Block:
    place: str
    language: str
    code: str
    output: str | None = None


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text("utf-8")
    blocks: list[Block] = []
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        if match[2] == "output":
            [block for block in blocks if block.language in COMPILERS][-1].output = match[3]
        else:
            blocks.append(Block(f"{page.relative_to(ROOT)}:{line}", match[2], match[3]))
    for bad_day in BAD_DAYS.glob(f"{page.stem}.*.c"):
        [recipe] = [block for block in blocks if f" {bad_day.name.split('.')[1]}(" in block.code]
        recipe.code += bad_day.read_text("utf-8")
    return blocks


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class CodeBlocks(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.scratch)
        self.environment = dict(os.environ)
        self.prefix = self.scratch / "prefix"
        self.execute("cmake", "--install", os.environ["BUILD"], "--prefix", str(self.prefix))
        self.environment["PKG_CONFIG_PATH"] = str(next(self.prefix.rglob("pkgconfig")))

    def execute(self, *command: str) -> str:
        result = subprocess.run(
            command, cwd=self.scratch, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True,
            text=True, timeout=WATCHDOG_SECONDS,
        )
        self.assertEqual(result.returncode, 0, f"{shlex.join(command)}\n{result.stdout}{result.stderr}")
        return result.stdout

    def check_program(self, block: Block) -> None:
        source = self.scratch / f"block.{block.language}"
        source.write_text(block.code if "#include" in block.code else PRELUDE + block.code, "utf-8")
        modules = ["ringpool", *(module for header, module in MODULES.items() if header in block.code)]
        command = [*COMPILERS[block.language], *WARNINGS, *TOLERATED, source.name]
        if "co_await" in block.code:
            command.append("-std=c++20")
        command += shlex.split(self.execute("pkg-config", "--cflags", *modules))
        if not re.search(r"^int main\(", block.code, re.M):
            self.assertIsNone(block.output, "only a whole program has output")
            self.execute(*command, "-c", "-Wno-unused-function")
            return
        self.execute(*command, "-o", "block", *shlex.split(self.execute("pkg-config", "--libs", *modules)))
        output = self.execute("./block")
        if block.output is not None:
            self.assertEqual(output, block.output)

    def check_cmake(self, block: Block) -> None:
        project = Path(tempfile.mkdtemp(dir=self.scratch))
        program = next(block for block in read_blocks(README) if block.language == "c")
        (project / "app.c").write_text(program.code, "utf-8")
        (project / "ringpool").symlink_to(ROOT)
        (project / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.21)\nproject(app C)\nadd_executable(app app.c)\n{block.code}",
            "utf-8",
        )
        self.execute(
            "cmake", "-S", str(project), "-B", f"{project}/build", "-G", "Ninja",
            f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DFETCHCONTENT_SOURCE_DIR_RINGPOOL={ROOT}",
        )
        self.execute("cmake", "--build", f"{project}/build")
        self.assertEqual(self.execute(f"{project}/build/app"), program.output)

    def check_shell(self, block: Block) -> None:
        (self.scratch / "block.sh").write_text(block.code, "utf-8")
        # SC2046: $(pkg-config ...) is meant to split into words. SC2164: a reader sees a cd fail.
        self.execute("shellcheck", "--shell=bash", "--exclude=SC2046,SC2164", "block.sh")

    def test_every_block_works(self) -> None:
        checks = {
            "c": self.check_program,
            "cpp": self.check_program,
            "cmake": self.check_cmake,
            "sh": self.check_shell,
            "json": lambda block: json.loads(block.code),
            "text": lambda block: None,
        }
        blocks = [block for page in PAGES for block in read_blocks(page)]
        self.assertTrue(blocks)
        for block in blocks:
            with self.subTest(block.place):
                self.assertIn(block.language, list(checks))
                checks[block.language](block)


class References(unittest.TestCase):
    def test_every_fence_is_closed(self) -> None:
        self.assertEqual([page.name for page in PAGES if "```" in prose(page)], [])

    def test_links_resolve(self) -> None:
        for page in PAGES:
            for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
                url = urlsplit(link)
                if url.scheme:
                    continue
                with self.subTest(page=page.name, link=link):
                    target = page.parent / url.path if url.path else page
                    self.assertTrue(target.exists())
                    if url.fragment:
                        self.assertIn(url.fragment, anchors(target))

    def test_every_bad_day_has_a_page(self) -> None:
        named = {path.name.split(".")[0] for path in BAD_DAYS.iterdir()}
        self.assertEqual(named - {page.stem for page in PAGES}, set())

    def test_readme_lists_every_page(self) -> None:
        names = [str(page.relative_to(ROOT)) for page in MANUAL if page != README]
        self.assertEqual([name for name in names if f"]({name})" not in prose(README)], [])

    def test_pages_that_code_names_exist(self) -> None:
        folders = ["benchmarks", "cmake", "examples", "include", "scripts", "src"]
        paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
        texts = [path.read_text("utf-8", "replace") for path in paths if path.suffix != ".pyc"]
        named = {name for text in texts for name in re.findall(r"\bdocs/[\w-]+\.md", text)}
        self.assertTrue(named)
        self.assertEqual([name for name in named if not (ROOT / name).exists()], [])

    def test_every_setting_is_in_the_manual(self) -> None:
        text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
        mentioned = set(re.findall(r"[`.](\w+)", text))
        for header, struct in [("pool.h", "rp_config"), ("submit.h", "rp_job")]:
            source = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "include/ringpool" / header).read_text("utf-8"))
            body = source.split(f"typedef struct {struct} {{")[1].split("}")[0]
            fields = set(re.findall(r"(\w+)(?:;|\)\()", body))
            with self.subTest(struct):
                self.assertTrue(fields)
                self.assertEqual(fields - mentioned, set())

    def test_library_names_exist(self) -> None:
        name = re.compile(r"\b(?:rp|RP)_\w*[A-Za-z0-9]\b")
        sources = [path for folder in ["include", "src"] for path in (ROOT / folder).rglob("*.[ch]")]
        known = {word for path in sources for word in name.findall(path.read_text("utf-8"))}
        for page in PAGES:
            with self.subTest(page.name):
                self.assertEqual(set(name.findall(prose(page))) - known, set())


if __name__ == "__main__":
    unittest.main()
