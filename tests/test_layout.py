"""Heavy libraries are imported only by the packages that docs/code-map.md lists for them.

The import-linter contracts in pyproject.toml check the direction of imports.
"""

import ast
import functools

import pytest

from tests.support import REPOSITORY_ROOT, run_python

# The heavy libraries that importing a package may load. Other packages load none.
ALLOWED_LIBRARIES = {
    "layers": {"keras", "jax"},
    "models": {"keras", "jax"},
    "exports": {"keras", "jax"},
    "training": {"keras", "jax", "optax"},
    "datasets.features": {"tensorflow_datasets"},
    "reports": {"matplotlib"},
    "experiments": {"matplotlib"},
    "api": {"matplotlib"},
}
HEAVY_LIBRARIES = {"sklearn", "tensorflow", "torch", "librosa", "pandas", "apache_beam"}.union(
    *ALLOWED_LIBRARIES.values()
)
PATH_BY_MODULE = {
    ".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in (REPOSITORY_ROOT / "uatr_keras").rglob("*.py")
    if path.name != "__main__.py"
}
IMPORT_SCRIPT = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
print(*sys.modules)
"""


def get_allowed_libraries(module):
    for package, libraries in ALLOWED_LIBRARIES.items():
        if f"{module}.".startswith(f"uatr_keras.{package}."):
            return libraries
    return set()


def iter_top_level_imports(module):
    for node in ast.parse(PATH_BY_MODULE[module].read_text()).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import."
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in PATH_BY_MODULE else node.module


@functools.cache
def list_direct_imports(module):
    """Return the project modules and the libraries that `module` and its parents import."""
    parents = [parent for parent in PATH_BY_MODULE if f"{module}.".startswith(f"{parent}.")]
    names = [name for parent in parents for name in iter_top_level_imports(parent)]
    return {name if name in PATH_BY_MODULE else name.split(".")[0] for name in names}


def test_top_level_imports_reach_only_allowed_libraries():
    for module in PATH_BY_MODULE:
        visited_modules, pending_modules = set(), {module}
        while pending_modules:
            visited_modules |= pending_modules
            pending_modules = (
                set().union(*map(list_direct_imports, pending_modules)) - visited_modules
            )
        assert visited_modules & HEAVY_LIBRARIES <= get_allowed_libraries(module), module


@pytest.mark.parametrize("allowed_libraries", [set(), {"matplotlib"}], ids=["none", "matplotlib"])
def test_importing_modules_loads_only_allowed_libraries(allowed_libraries):
    modules = [name for name in PATH_BY_MODULE if get_allowed_libraries(name) == allowed_libraries]
    loaded_modules = set(run_python("-c", IMPORT_SCRIPT, *modules).split())
    assert loaded_modules & HEAVY_LIBRARIES <= allowed_libraries
