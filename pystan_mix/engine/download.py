"""Fetching packages from conda-forge, or from the mirror that the user's conda or pixi has."""

import asyncio
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

_CHANNEL = "conda-forge"
# As conda and mamba look for them; a later file overrides an earlier one.
_CONDA_FILES = (
    *("/etc/conda/.condarc", "/etc/conda/condarc", "~/.config/conda/.condarc"),
    *("~/.config/conda/condarc", "~/.conda/.condarc", "~/.conda/condarc", "~/.condarc"),
    *("~/.mambarc", "$CONDA_PREFIX/.condarc", "$CONDARC", "$MAMBARC"),
)


def conda_settings() -> dict[str, Any]:
    """Return the user's settings for conda and mamba, merged."""
    import yaml

    settings: dict[str, Any] = {}
    for name in _CONDA_FILES:
        if (path := Path(os.path.expandvars(name)).expanduser()).is_file():
            settings |= yaml.safe_load(os.path.expandvars(path.read_text(encoding="utf-8"))) or {}
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        settings["channel_alias"] = alias
    return settings


def channel_in(settings: dict[str, Any]) -> str:
    """Return the address that these settings give conda-forge, or else just its name."""
    mirrors = (settings.get("mirrored_channels") or {}).get(_CHANNEL) or []
    listed = [
        channel
        for channel in settings.get("channels") or []
        if "://" in channel and channel.rstrip("/").endswith(f"/{_CHANNEL}")
    ]
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
    return [*mirrors, *listed, f"{base.rstrip('/')}/{_CHANNEL}" if base else _CHANNEL][0]


async def install(package: str, prefix: Path, downloads: Path) -> None:
    """Install a package and all that it needs."""
    import rattler

    settings, config = conda_settings(), rattler.Config.load_from_default_locations("pixi")
    for scheme, proxy in (settings.get("proxy_servers") or {}).items():
        if scheme in ("http", "https"):
            config.set(f"proxy-config.{scheme}", proxy)
    client = rattler.Client.from_config(config)
    records = await rattler.solve(
        [channel_in(settings)],
        [package],
        gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", show_progress=False, client=client
    )


def run_until_interrupted(work: Coroutine[Any, Any, None]) -> None:
    """Run it in a thread, since a notebook's own already has an event loop. Ctrl-C cancels it."""
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as pool:
        task = loop.create_task(work)
        try:
            pool.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
