"""Resolution of the custom Keras classes and functions in a stored config, without any import."""

import sys
from collections.abc import Iterator
from typing import Any

import keras

from uatr_keras.utils.validation import require

# Only subclasses of these are resolved without being registered with Keras.
_RESOLVABLE_BASE_CLASSES = (
    keras.Layer,
    keras.Initializer,
    keras.Regularizer,
    keras.constraints.Constraint,
)


def iter_config_entries(config: Any) -> Iterator[dict[str, Any]]:
    """Yield each dictionary nested in the serialized `config`, parents before their children."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    if isinstance(config, list | tuple):
        for child in config:
            yield from iter_config_entries(child)


def resolve_custom_objects(config: Any, model_name: object) -> dict[str, Any]:
    """Find the classes and functions in `config` that belong to neither Keras nor this package.

    A class must be registered with Keras, or its module must already be imported. A function must
    be registered, because a config could otherwise name an arbitrary function.

    Args:
        config: A serialized Keras object.
        model_name: The name or path of the model, for error messages.

    Returns:
        The classes and functions by their stored name, to pass to Keras as `custom_objects`.

    Raises:
        UatrError: If `config` contains a Python lambda, or an object that cannot be resolved.
    """
    custom_objects = {}
    for entry in iter_config_entries(config):
        class_name = entry.get("class_name")
        module_name = entry.get("module", "keras") or "__main__"
        require(
            class_name != "__lambda__",
            f"{model_name} has a Lambda layer, which Keras cannot load safely. "
            "Apply keras.ops to the tensor directly, or write a Layer subclass.",
        )
        if not (
            isinstance(module_name, str)
            and isinstance(class_name, str)
            and "registered_name" in entry
        ):
            continue
        stored_name = str(entry.get("config" if class_name == "function" else "registered_name"))
        if _is_library_object(module_name, stored_name):
            continue
        custom_object = keras.saving.get_registered_object(stored_name)
        if custom_object is None:
            custom_object = _find_imported_class(module_name, class_name)
        require(
            custom_object is not None,
            f"{model_name} uses the custom object {stored_name}. "
            f"{_format_remedy(module_name, class_name)}",
        )
        custom_objects[stored_name] = custom_object
    return custom_objects


def list_custom_modules(model: keras.Model) -> list[str]:
    """Return the sorted names of the user modules to import before `model` can be loaded."""
    custom_objects = resolve_custom_objects(keras.saving.serialize_keras_object(model), model.name)
    module_names = {custom_object.__module__ for custom_object in custom_objects.values()}
    return sorted(module_names - {"__main__"})


def _is_library_object(module_name: str, stored_name: str) -> bool:
    """Return whether `stored_name` in `module_name` belongs to Keras or to this package."""
    if module_name == "builtins":  # Keras serializes its activation functions under this module.
        return bool(getattr(keras.activations, stored_name, None))
    return module_name.split(".")[0] in ("keras", "uatr_keras")


def _find_imported_class(module_name: str, class_name: str) -> type | None:
    """Return the Keras subclass `class_name` if `module_name` is imported, and otherwise None."""
    if module_name not in sys.modules:
        return None
    candidate = vars(sys.modules[module_name]).get(class_name)
    if isinstance(candidate, type) and issubclass(candidate, _RESOLVABLE_BASE_CLASSES):
        return candidate
    return None


def _format_remedy(module_name: str, class_name: str) -> str:
    """Describe how to make the unresolved `class_name` of `module_name` loadable."""
    is_function = class_name == "function"
    if module_name == "__main__" and not is_function:
        return (
            "It was defined in a script or notebook. Define it at the top level again before "
            "loading the model. For commands, define it in a module, retrain, and add "
            "--custom-layers MODULE."
        )
    if module_name not in sys.modules and module_name != "builtins":
        return (
            f"It is defined in the module {module_name}, which is not imported automatically. If "
            f"you trust it, add --custom-layers {module_name}, or import it first in Python."
        )
    return (
        f"Decorate the {'function' if is_function else 'class'} with "
        "@keras.saving.register_keras_serializable(), and import its module before loading the "
        "model (--custom-layers MODULE)."
    )
