import re
import runpy

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_and_the_glossary_are_as_the_code_would_write_them():
    for name, text in runpy.run_path(ROOT / "scripts/reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, part in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if part:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert part in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
