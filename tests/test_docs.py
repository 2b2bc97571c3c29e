import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import partwhole as pw
from partwhole import models
from partwhole.cli import flags, main
from partwhole.nn import routing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()
    monkeypatch.setattr(models, "_systems", dict(models._systems))
    monkeypatch.setattr(routing, "_algorithms", dict(routing._algorithms))
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(re.sub(r"steps=\d+", "steps=5", example), {"__name__": "__main__"})


class Parsed(Exception):
    pass


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_one_that_parses(page, monkeypatch):
    """These name the reader's own files and long budgets, so they stop short of running."""
    parse = flags.parse

    def stopping(*arguments):
        parse(*arguments)
        raise Parsed

    monkeypatch.setattr(flags, "parse", stopping)
    shell = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    for line in re.findall(r"^partwhole (.*)", shell.replace("\\\n", ""), re.MULTILINE):
        with pytest.raises(Parsed):
            main(shlex.split(line, comments=True))


def test_the_manual_builds_with_every_page_and_anchor(tmp_path):
    words = ["mkdocs", "build", "--strict", "-f", ROOT / "mkdocs.yml", "-d", tmp_path / "site"]
    built = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr


def test_the_reference_names_everything_public():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    methods = [name for name in vars(pw.Run) if not name.startswith("_")]
    names = [*pw.__all__, *pw.nn.__all__, *pw.ops.__all__, *methods, *models.model_names()]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_example_model_learns_digits_and_reports(monkeypatch):
    monkeypatch.setattr(models, "_systems", dict(models._systems))
    text = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (example,) = (e for e in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if "Linear(" in e)
    exec(example, names := {"__name__": "__main__"})
    assert names["run"].evaluate()["accuracy"] > 0.8
    assert "Worst mistakes" in (names["run"].path / "report.html").read_text(encoding="utf-8")
