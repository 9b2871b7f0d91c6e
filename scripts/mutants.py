"""How many small faults the tests catch. cosmic-ray makes each fault, in a copy of the source.

    uv run --with cosmic-ray --with pytest-cov python scripts/mutants.py [--count 60] [--seed 0]

A mutant meets only the quickest tests that run its line, so the share that dies is a lower bound.
A seed draws the same mutants for as long as their lines stand, so judge new tests by a new seed.
Kernels are left out, since a change to one compiles them all again.
"""

import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import click
import coverage
import parso
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
TARGETS = "rerankers/*", "recommender/*", "evaluation/*", "workflows/gate*", "workflows/backtest*"
TESTS = [f"tests/{name}" for name in ("rerankers", "recommender", "evaluation", "selection")]
TESTS += [f"tests/{name}" for name in ("workflows", "report", "models", "test_promises.py")]
# Slips that a person could make. Most other operators only raise a TypeError.
OPERATORS = (
    "_(Add_Sub|Sub_Add|Mul_Div|Div_Mul|BitAnd_BitOr|Eq_NotEq|NotEq_Eq|Lt_Gt|Gt_Lt|LtE_Gt|GtE_Lt)$"
    "|_Delete_(USub|Not|Invert)$|/(NumberReplacer|AddNot|Replace(And|Or|True|False)With)"
)
SECONDS = 25  # of tests, for each mutant
MEMORY = 10 * 2**30  # bytes: a mutant whose loop never ends must not take the machine with it


def mutants_of(file, seed):
    """Each begins with its luck in the draw, which no change to another line moves."""
    code = file.read_text()
    nodes = list(ast_nodes(parso.parse(code)))
    texts = code.splitlines()
    for name in filter(re.compile(OPERATORS).search, sorted(operator_names())):
        operator = get_operator(name)()
        places = [place for node in nodes for place in operator.mutation_positions(node)]
        for occurrence, ((line, column), _) in enumerate(places):
            key = seed, file.name, name, texts[line - 1], column, occurrence % 2
            yield random.Random(str(key)).random(), file, operator, occurrence, line


def pytest(copy, *arguments, timeout=900):
    """What pytest printed if a test failed or hung, and else nothing."""
    path = os.pathsep.join([str(copy / "src"), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    command = sys.executable, "-m", "pytest", "-q", "-n0", "--dist=no", *arguments
    try:
        done = subprocess.run(
            command, cwd=copy, env=env, capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return "The tests hang."
    return done.stdout + done.stderr if done.returncode else ""


def measured(copy):
    """The lines that each test runs, and its seconds."""
    options = "--cov=src", "--cov-context=test", "--junitxml=times.xml"
    if failure := pytest(copy, *TESTS, *options, timeout=None):
        raise click.ClickException(f"The tests fail without any mutant.\n{failure}")
    cases = ElementTree.parse(copy / "times.xml").iter("testcase")
    seconds = {
        f"{case.get('classname').replace('.', '/')}.py::{case.get('name')}": float(case.get("time"))
        for case in cases
    }
    lines = coverage.CoverageData(copy / ".coverage")
    lines.read()
    if not any(lines.measured_contexts()):
        raise click.ClickException("Coverage did not tell which test runs which line.")
    return lines, seconds


def tests_of(file, line, lines, seconds):
    """Those that run this line or, if it runs on import, its file. Its own package's come first."""
    by_line = defaultdict(set)
    for number, contexts in lines.contexts_by_lineno(str(file)).items():
        by_line[number] = {context.rpartition("|")[0] for context in contexts} & seconds.keys()
    tests = by_line[line] or set().union(*by_line.values())
    spent = 0
    for test in sorted(tests, key=lambda test: (file.parent.name not in test, seconds[test], test)):
        if (spent := spent + seconds[test]) <= SECONDS:
            yield test


@click.command(help=__doc__)
@click.option("--count", default=60)
@click.option("--seed", default=0)
def main(count, seed):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve()
        for part in "src", "tests", "conf", "docs":
            shutil.copytree(ROOT / part, copy / part)
        for name in "pyproject.toml", ".telemetry":
            shutil.copy(ROOT / name, copy)
        package = copy / "src/popbias_pipeline"
        files = sorted(file for target in TARGETS for file in package.glob(f"{target}.py"))
        files = [file for file in files if "kernels" not in file.name]
        pool = [one for file in files for one in mutants_of(file, seed)]
        drawn = sorted(pool, key=lambda one: one[0])[:count]
        lines, seconds = measured(copy)
        killed = 0
        for _, file, operator, occurrence, line in drawn:
            code = file.read_text()
            file.write_text(mutant := mutate_code(code, operator, occurrence))
            tests = list(tests_of(file, line, lines, seconds))
            dies = bool(tests and pytest(copy, "-x", *tests))
            file.write_text(code)
            killed += dies
            where = f"{file.relative_to(package)}:{line}"
            print(
                "killed  " if dies else "SURVIVED", where, mutant.splitlines()[line - 1], flush=True
            )
        print(f"{killed} of {count} were killed, drawn from {len(pool):,}.")


if __name__ == "__main__":
    main()
