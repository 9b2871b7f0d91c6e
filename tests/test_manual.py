import inspect
import re
import runpy

import pytest

import popbias_pipeline
from popbias_pipeline.recommender import Recommender
from popbias_pipeline.recommender.repair import Repair
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES.append(ROOT / "examples/README.md")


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


def test_each_public_function_explains_each_parameter():
    functions = [getattr(popbias_pipeline, name) for name in popbias_pipeline.__all__]
    functions += Repair.apply, Repair.apply_to_all, Repair.refresh, Recommender.recommend
    for function in filter(inspect.isfunction, functions):
        explained = re.findall(r"(?m)^    (\w+): ", inspect.getdoc(function))
        assert explained == [
            name for name in inspect.signature(function).parameters if name != "self"
        ]
