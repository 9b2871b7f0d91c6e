"""Write docs/glossary.md and docs/reference.md from the code: `python scripts/reference.py`."""

import inspect
import json
from pathlib import Path

from popbias_pipeline.cells.cell import Cell, Search
from popbias_pipeline.commands import main
from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.config.run import Settings
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.io.formats.settings import FileSettings, ListColumns
from popbias_pipeline.mining import Miner, Recency
from popbias_pipeline.models import Model
from popbias_pipeline.objectives import Objective
from popbias_pipeline.report.glossary import TERMS
from popbias_pipeline.rerankers import Reranker

DOCS = Path(__file__).parents[1] / "docs"
FAMILIES = {"model": Model, "mining": Miner, "objective": Objective, "reranker": Reranker}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def defaults(spec, inherited=None):
    """A class's settings with their defaults, less those that it has as `inherited` does."""
    shared = inherited.model_fields if inherited else {}
    words = []
    for name, field in spec.model_fields.items():
        value = None if field.is_required() else field.default
        if name == "kind" or (name in shared and shared[name].default == field.default):
            continue
        if isinstance(value, Spec) or value in (None, (), {}):
            words.append(f"`{name}`")
        else:
            text = value if isinstance(value, str | Path) else json.dumps(value, default=str)
            words.append(f"`{name}={str(text).replace(' ', '')}`")
    return ", ".join(words)


def settings():
    yield "Top level", defaults(Settings)
    yield "Reading any file", defaults(FileSettings)
    yield "Its `columns`", defaults(ListColumns)
    groups = Settings.model_fields | FileOptions.model_fields
    for name, field in groups.items():
        kind = field.annotation
        if name != "tune" and inspect.isclass(kind) and issubclass(kind, Spec):
            reads = issubclass(kind, FileSettings)
            yield f"`{name}`", defaults(kind, FileSettings if reads else None)
            if reads and (more := defaults(kind.model_fields["columns"].annotation, ListColumns)):
                yield f"`{name}.columns`", more
    for name, spec in {"cells.NAME": Cell, "recency": Recency, "search": Search}.items():
        yield f"`{name}`", defaults(spec)
    for stage, family in FAMILIES.items():
        if shared := defaults(family):
            yield f"Every `{stage}`", shared
        for kind, member in family.members.items():
            is_ours = member.__module__.startswith("popbias_pipeline")
            if is_ours and kind != "external" and (own := defaults(member, family)):
                yield f"`{stage}: {kind}`", own


def commands():
    for name, command in sorted(main.commands.items()):
        flags = (f"`{max(parameter.opts, key=len)}`" for parameter in command.params)
        yield f"`{name}`", ", ".join(flag if "--" in flag else flag.upper() for flag in flags)


def pages():
    """Each page's text, by its name."""
    return {
        "glossary.md": "# Glossary\n\nEvery report ends with those of these words that it uses.\n\n"
        + table(["Word", "Meaning"], TERMS.items()),
        "reference.md": "# Reference\n\n`scripts/reference.py` writes this page from the code.\n"
        "\n## Settings, with their defaults\n\n"
        + table(["Group", "Keys"], settings())
        + "\n## Commands\n\n"
        + table(["`popbias`", "Arguments"], commands()),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, "utf-8")
