"""Importing a library that only an optional extra installs."""

import json
from importlib import import_module, metadata
from typing import Any

from autoscore.card.errors import InputError

DISTRIBUTION = "autoscore-clinical"


def need(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}, from the extra {extra!r}. Install it with: {install_command(extra)}"
        ) from None
    except OSError as error:
        raise InputError(
            f"{module} is installed but cannot load: {error}. On macOS, run `brew install libomp`."
        ) from None


def install_command(extra: str) -> str:
    """Return the command that adds an extra from wherever this copy was installed."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    try:
        origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = origin.get("url", "")
    if "vcs_info" in origin:
        source = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
        return f'pip install "{DISTRIBUTION}[{extra}] @ {source}"'
    if url.startswith("file:"):
        editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
        return f'pip install {editable}"{url2pathname(urlsplit(url).path)}[{extra}]"'
    return f'pip install ".[{extra}]" (in the project\'s checkout)'
