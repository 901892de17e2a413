"""Detection of missing optional dependencies, with the command that installs each."""

from importlib.util import find_spec

from uatr_keras.errors import UatrError


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Check that an optional dependency is installed, without importing it.

    Args:
        module: The top-level module to look for.
        extra: The extra in pyproject.toml that installs `module`.
        purpose: The flag or feature that requires `module`. It starts the error message.

    Raises:
        UatrError: `module` is not installed. The message has the installation command.
    """
    if find_spec(module) is None:
        raise UatrError(
            f"{purpose} requires {module}, which is not installed. "
            f'In the checkout, run: pip install ".[{extra}]"'
        )
