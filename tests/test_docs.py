"""The manual's examples run and print what it shows, its links lead somewhere, and 0.1.0's examples run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import commands
import matplotlib.pyplot as plt
import pytest

import thalweg as tw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = (ROOT / "tests" / "samples" / "examples-0.1.0.md").read_text("utf-8").split("\n## ")[1:]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```", re.MULTILINE | re.DOTALL)  # directly after an example


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def wording(text):
    """Without numbers and spacing, since times and last digits differ from machine to machine."""
    return " ".join(re.sub(r"-?\d[\d.,]*(e[-+]?\d+)?", "#", text).split())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, folder):
    """A page's blocks run in turn, in one process, so that each can use what an earlier one made."""
    text = page.read_text("utf-8")
    for name in re.findall(r"^import (jax|torch)\b", text, re.MULTILINE):
        if find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
    script = ["import subprocess"]
    for language, code in blocks(page):
        script.append(
            code if language == "python" else f"subprocess.run(['sh', '-ec', {code!r}], check=True)"
        )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "MPLBACKEND": "Agg"}
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(script)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    shown = [
        wording(line) for output in OUTPUT.findall(text) for line in output.splitlines() if line != "..."
    ]
    printed = wording(done.stdout)
    assert [line for line in shown if line not in printed] == []


@pytest.mark.filterwarnings("ignore::thalweg.DataWarning")
@pytest.mark.parametrize("page", RELEASED, ids=lambda page: page.partition("\n")[0])
def test_the_examples_of_the_first_release_still_run(page, folder):
    plt.switch_backend("Agg")
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page):
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                ran = commands.run(*shlex.split(line)[1:])
                assert ran.status == 0, ran.err or ran.out
    plt.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_package_its_metadata_and_the_changelog_have_one_version():
    assert f'\nversion = "{tw.__version__}"\n' in (ROOT / "pyproject.toml").read_text("utf-8")
    assert f"\n## {tw.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_ci_runs_the_readme_test_command():
    (command,) = (line for line in PAGES[0].read_text("utf-8").splitlines() if "bin/pytest" in line)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
