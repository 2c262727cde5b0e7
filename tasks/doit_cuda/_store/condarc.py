"""Reads the site's mirror and proxy for conda-forge from the files in which conda and mamba keep them."""

import os
from typing import Any

from .._core.errors import Error

_CHANNEL = "conda-forge"
# A later file wins over an earlier one.
_FILES = (
    *("/etc/conda/.condarc", "/etc/conda/condarc", "$CONDA_ROOT/.condarc", "~/.config/conda/.condarc"),
    *("~/.conda/.condarc", "~/.condarc", "~/.mambarc", "$CONDA_PREFIX/.condarc", "$CONDARC"),
)


def _read_settings() -> dict[str, Any]:
    import yaml  # slow to load

    settings: dict[str, Any] = {}
    paths = [os.path.expanduser(os.path.expandvars(name)) for name in _FILES]
    for path in filter(os.path.isfile, paths):
        try:
            with open(path, "rb") as file:
                settings |= yaml.safe_load(file) or {}
        except (yaml.YAMLError, TypeError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)  # the error's own text may quote a password
            line = f", at line {mark.line + 1}" if mark else ""
            raise Error(f"{path} is not conda's YAML{line}.", "Correct it.") from None
    return settings


def _table(settings: dict[str, Any], name: str) -> dict[str, Any]:
    table = settings.get(name)
    return table if isinstance(table, dict) else {}


def find_channel() -> str:
    """Returns the address of the site's mirror, or the channel's plain name if there is no mirror."""
    settings = _read_settings()
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or _table(settings, "custom_channels").get(_CHANNEL)
    channels = map(str, settings.get("channels") or ())
    listed = [name for name in channels if "://" in name and name.rstrip("/").endswith(f"/{_CHANNEL}")]
    mirrors = _table(settings, "mirrored_channels").get(_CHANNEL) or listed
    if mirrors and not alias:
        return os.path.expandvars(mirrors[0]).rstrip("/")
    alias = alias or settings.get("channel_alias")
    return f"{os.path.expandvars(str(alias)).rstrip('/')}/{_CHANNEL}" if alias else _CHANNEL


def export_proxies() -> None:
    """rattler takes a proxy only from the environment. A proxy that the user has set there wins."""
    for scheme, address in _table(_read_settings(), "proxy_servers").items():
        if scheme in ("http", "https") and address and f"{scheme.upper()}_PROXY" not in os.environ:
            os.environ.setdefault(f"{scheme}_proxy", str(address))
