"""The manual's commands and code run, and its links lead somewhere.

A block runs if it is fenced as sh, python or toml alone, or with a title, which saves it as that file.
What needs hardware, a cluster or a user's own file is fenced with "manual" after the language.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r'^```(sh|python|toml)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
ANY_SHELL_BLOCK = re.compile(r"^```sh.*\n((?:.*\n)*?)```", re.MULTILINE)


def commands(text):
    return [
        words[1:]
        for line in text.replace("\\\n", " ").splitlines()
        if (words := shlex.split(line, True))[:1] == ["evrig"]
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_their_order(page, evrig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(text, "utf-8")
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for words in commands(text):
                ran = evrig(
                    *(
                        found
                        for word in words
                        for found in (sorted(Path().glob(word)) if "*" in word else [word])
                    )
                )
                assert ran.status == 0, f"{words}: {ran.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_of_a_page_has_options_that_exist_and_every_link_a_target(page, evrig):
    text = page.read_text("utf-8")
    for words in commands("".join(ANY_SHELL_BLOCK.findall(text))):
        usage = evrig(*words[:1], "--help")
        assert usage.status == 0
        assert all(word.partition("=")[0] in usage.out for word in words if word.startswith("--")), words
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), anchor


def test_the_pages_that_the_source_points_to_exist():
    for folder in ("app", "protocols", "instruments", "analysis", "recordings"):
        for path in (ROOT / folder).rglob("*.py"):
            for name in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8")):
                assert (ROOT / name).exists(), path


def test_the_command_for_each_figure_of_the_papers_passes_its_dry_run(evrig):
    found = re.findall(r"`evrig (run [^`]+)`", (ROOT / "docs/papers.md").read_text("utf-8"))
    assert len(found) > 10
    for line in found:
        ran = evrig(*shlex.split(line), "--dry-run")
        assert ran.status == 0, f"{line}: {ran.err}"
