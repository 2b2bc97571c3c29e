import re
from pathlib import Path

import pytest

from partwhole import models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(page, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()
    monkeypatch.setattr(models, "_systems", dict(models._systems))
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(re.sub(r"steps=\d+", "steps=5", example), {"__name__": "__main__"})
