"""Reads the site's mirror and proxy for conda-forge from the files in which conda and mamba keep them."""

import os
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any

from .._core.errors import Error

_CHANNEL = "conda-forge"
_NAMES = (".condarc", "condarc", "condarc.d")
# This is conda's SEARCH_PATH, with mamba's additions. A later place wins over an earlier one.
_PLACES = (
    *(f"{folder}/{name}" for folder in ("/etc/conda", "/var/lib/conda") for name in (*_NAMES, ".mambarc")),
    *(f"{folder}/{name}" for folder in ("$CONDA_ROOT", "$MAMBA_ROOT_PREFIX") for name in (*_NAMES, ".mambarc")),
    *(f"{folder}/{name}" for folder in ("$XDG_CONFIG_HOME/conda", "~/.config/conda", "~/.conda") for name in _NAMES),
    *("~/.condarc", "~/.mambarc", *(f"$CONDA_PREFIX/{name}" for name in _NAMES), "$CONDARC", "$MAMBARC"),
)


def _list_files() -> Iterator[Path]:
    variables = {name: value for name, value in os.environ.items() if value}
    if "CONDA_EXE" in variables:  # conda knows its own root, and a shell knows only ROOT/bin/conda
        variables.setdefault("CONDA_ROOT", str(Path(variables["CONDA_EXE"]).parent.parent))
    for place in _PLACES:
        path = Path(os.path.expanduser(Template(place).safe_substitute(variables)))
        if os.path.isdir(path):
            yield from sorted(each for each in path.glob("*") if each.suffix in (".yml", ".yaml") and each.is_file())
        elif os.path.isfile(path):
            yield path


def _read_file(path: Path) -> dict[str, Any]:
    import yaml  # slow to load

    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)  # the error's own text may quote a password
        line = f", at line {mark.line + 1}" if mark else ""
        raise Error(f"{path} is not a valid conda configuration{line}.", "Correct its YAML.") from None


def _read_settings() -> dict[str, Any]:
    """As in conda, the tables and the lists of all files are merged."""
    settings: dict[str, Any] = {}
    for path in _list_files():
        for name, value in _read_file(path).items():
            earlier = settings.get(name)
            if isinstance(value, dict) and isinstance(earlier, dict):
                settings[name] = earlier | value
            elif isinstance(value, list) and isinstance(earlier, list):
                settings[name] = value + earlier
            else:
                settings[name] = value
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
