"""Importing the modules that `--model` and `--custom-layers` name."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from uatr_keras.utils.validation import require


def import_user_module(name: str) -> ModuleType:
    """Import a module from the current directory, or else from `sys.path`.

    An exception in the module's code propagates with its traceback.

    Args:
        name: A dotted module name. A ".py" suffix is ignored.

    Returns:
        The imported module.

    Raises:
        UatrError: `name` is not a module name, or the module does not exist.
    """
    module_name = name.removesuffix(".py")
    error_message = (
        f"There is no Python module called {module_name}. "
        "Run the command in the directory that contains it, or install it."
    )
    has_path_separator = "/" in module_name or "\\" in module_name
    require(all(module_name.split(".")) and not has_path_separator, error_message)
    importlib.invalidate_caches()
    current_directory = str(Path.cwd())
    sys.path.insert(0, current_directory)
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        is_module_or_parent_missing = f"{module_name}.".startswith(f"{error.name}.")
        require(not is_module_or_parent_missing, error_message)
        raise
    finally:
        # At the front of `sys.path`, the directory could shadow libraries that are imported later.
        sys.path.remove(current_directory)
        if current_directory not in sys.path:
            sys.path.append(current_directory)
