"""pyproject.toml declares the packages that the code imports, and no others."""

import ast
import re
import sys
import tomllib

from tests.support.daemon import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PRODUCT = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
PACKAGE_OF_MODULE = {
    "PIL": "pillow",
    "acp": "agent-client-protocol",
    "deepseek_harness": "deepseek-harness-sdk",
    "deepseek_harness_runtime": "deepseek-harness-runtime-bin",
    "dotenv": "python-dotenv",
    "google": "google-genai",
    "pydantic_ai": "pydantic-ai-slim",
    "re2": "google-re2",
    "yaml": "pyyaml",
}
USED_WITHOUT_AN_IMPORT = {
    "boto3",  # by pydantic-ai's model for Bedrock
    "httptools",  # by uvicorn's HTTP protocol
    "nono-py",  # the sandbox loads its native module by path
    "tzdata",  # by zoneinfo, where the system has no time zones
    "uvloop",  # by anyio
}


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def declared():
    project = PYPROJECT["project"]
    return names(project["dependencies"]).union(*map(names, project["optional-dependencies"].values()))


def imported(folders):
    modules = set()
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, *PRODUCT, "_typeshed", "tests", "benchmarks"}
    return {PACKAGE_OF_MODULE.get(module, module.replace("_", "-")) for module in modules}


def test_the_product_declares_exactly_what_it_uses():
    assert declared() == imported(PRODUCT) | USED_WITHOUT_AN_IMPORT


def test_the_tests_import_only_what_is_declared():
    beyond_the_group = imported(["tests"]) - declared() - names(PYPROJECT["dependency-groups"]["test"])
    assert beyond_the_group == {"deepseek-harness-sdk"}  # Only tests with the marker `programs` import it.
