"""Importing a library that only an optional extra installs."""

from importlib import import_module
from typing import Any

from autoscore.card.errors import InputError

DISTRIBUTION = "autoscore-clinical"


def need(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError:
        # pip keeps the copy that is installed, wherever it came from, and adds only the extra's libraries.
        command = f'pip install "{DISTRIBUTION}[{extra}]"'
        raise InputError(f"This needs {module}. Install it with: {command}") from None
    except OSError as error:
        raise InputError(
            f"{module} is installed but cannot load: {error}. On macOS, run `brew install libomp`."
        ) from None
