"""The decorator that merges a public function's arguments with `config` and validates them."""

import functools
import inspect
import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from uatr_keras.api.config_file import read_config
from uatr_keras.errors import UatrError
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.runtime.user_modules import import_user_module
from uatr_keras.settings import SETTING_TYPES, RuntimeSettings
from uatr_keras.utils.formatting import format_flag, format_truncated_list
from uatr_keras.utils.validation import convert_value, require_known_setting

logger = logging.getLogger(__name__)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

TRAINING_SETTING_NAMES = (*SETTING_TYPES, *vars(RuntimeSettings()))
# One config file may serve several commands, each of which accepts only a subset of these keys.
_CONFIG_KEYS = (
    *TRAINING_SETTING_NAMES,
    "out",
    "preset",
    "resume",
    "tensorboard",
    "beam",
    "custom_layers",
    "models",
    "vary",
    "experiments",
    "repeats",
    "snr",
    "noise",
    "dry_run",
)
_MAX_LISTED_KEYS = 30


def public_api(
    setting_names: Collection[str] = (),
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Return a decorator that prepares the arguments of a public function.

    The decorated function rejects unknown keywords, takes defaults from the file in its `config`
    argument, and converts each argument to its annotated type, all with `UatrError` on failure.
    Parameters with a string annotation are not converted. It also accepts `custom_layers`, the
    names of modules to import before the call.

    Args:
        setting_names: The keywords that the function's `**settings` accepts.

    Returns:
        A decorator that preserves the function's signature.
    """

    def decorate_function(function: Callable[..., Result]) -> Callable[..., Result]:
        signature = inspect.signature(function)
        annotations = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        valid_names = [*annotations, *setting_names, "custom_layers"]

        @functools.wraps(function)
        def call_function(*args: Any, **kwargs: Any) -> Result:
            for name in kwargs:
                require_known_setting(name, valid_names, f" for {function.__name__}")
            declared_kwargs = {name: kwargs[name] for name in kwargs if name != "custom_layers"}
            signature.bind(*args, **declared_kwargs)  # Raises TypeError for an invalid call.
            arguments = kwargs | dict(zip(annotations, args, strict=False))
            if arguments.get("config") is not None:
                arguments = _merge_config(arguments, valid_names, function.__name__)
            _import_custom_layers(arguments.pop("custom_layers", ()), arguments.get("backend"))
            for name, annotation in annotations.items():
                if name in arguments and not isinstance(annotation, str):
                    arguments[name] = convert_value(arguments[name], annotation, name)
            return function(**arguments)

        return call_function

    return decorate_function


def _import_custom_layers(module_names: Any, backend: Any) -> None:
    """Import each of `module_names`, after selecting `backend` because they import Keras."""
    for module_name in convert_value(module_names, Sequence[str], "custom_layers"):
        initialize_runtime(backend)
        import_user_module(module_name)


def _merge_config(
    arguments: dict[str, Any], valid_names: Collection[str], function_name: str
) -> dict[str, Any]:
    """Return `arguments`, with defaults for `valid_names` from the file `arguments["config"]`.

    Keys that only other commands accept are logged and ignored.
    """
    path = convert_value(arguments["config"], Path, "config")
    is_model_overridden = "model" in arguments or "models" in arguments
    is_model_unused = "model" not in valid_names
    config = read_config(path, allow_custom_network=is_model_overridden or is_model_unused)
    _validate_config(config, path)
    if unused_keys := [key for key in config if key not in valid_names]:
        logger.warning(
            "%s does not use these settings of %s: %s.",
            function_name,
            path,
            format_truncated_list(unused_keys, _MAX_LISTED_KEYS),
        )
    return {key: value for key, value in config.items() if key in valid_names} | arguments


def _validate_config(config: dict[str, Any], path: Path) -> None:
    """Check the keys and value types of `config`. Errors name `path` and the key, not the flag."""
    for key, value in config.items():
        require_known_setting(key, _CONFIG_KEYS, f" (in {path})")
        try:
            convert_value(value, SETTING_TYPES.get(key, Any), key)
        except UatrError as error:
            message = str(error).replace(format_flag(key), key, 1)
            raise UatrError(f"{path}: {message}") from None
