"""The site's mirror and proxy for conda-forge, from where conda and mamba keep them."""

from __future__ import annotations

import os
from typing import Any

import yaml

from .._core.errors import Error

_CHANNEL = "conda-forge"
# Later ones win.
_FILES = (
    *("/etc/conda/.condarc", "/etc/conda/condarc", "$CONDA_ROOT/.condarc", "~/.config/conda/.condarc"),
    *("~/.conda/.condarc", "~/.condarc", "~/.mambarc", "$CONDA_PREFIX/.condarc", "$CONDARC"),
)


def _settings() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for path in filter(os.path.isfile, (os.path.expanduser(os.path.expandvars(name)) for name in _FILES)):
        try:
            with open(path, "rb") as file:
                found |= yaml.safe_load(file) or {}
        except (yaml.YAMLError, TypeError, ValueError) as error:
            line = getattr(error, "problem_mark", None)  # the text itself may hold a password
            raise Error(
                f"{path} is not conda's YAML{f', at line {line.line + 1}' if line else ''}.", "Correct it."
            ) from None
    return found


def _table(settings: dict[str, Any], name: str) -> dict[str, Any]:
    table = settings.get(name)
    return table if isinstance(table, dict) else {}


def channel() -> str:
    """Its address, or its name if there is no mirror."""
    settings = _settings()
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or _table(settings, "custom_channels").get(_CHANNEL)
    channels = settings.get("channels") or ()
    listed = [name for name in map(str, channels) if "://" in name and name.rstrip("/").endswith(f"/{_CHANNEL}")]
    mirrors = _table(settings, "mirrored_channels").get(_CHANNEL) or listed
    if mirrors and not alias:
        return os.path.expandvars(mirrors[0]).rstrip("/")
    alias = alias or settings.get("channel_alias")
    return f"{os.path.expandvars(str(alias)).rstrip('/')}/{_CHANNEL}" if alias else _CHANNEL


def export_proxies() -> None:
    """rattler takes a proxy only from the environment, where the user's own wins."""
    for scheme, address in _table(_settings(), "proxy_servers").items():
        if scheme in ("http", "https") and address and f"{scheme.upper()}_PROXY" not in os.environ:
            os.environ.setdefault(f"{scheme}_proxy", str(address))
