"""Fetching packages from conda-forge, or from the mirror that the user's conda or pixi has."""

import asyncio
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

_CHANNEL = "conda-forge"
# These are where conda and mamba look for settings. A later file overrides an earlier one.
_CONDA_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "~/.config/conda/.condarc",
    "~/.config/conda/condarc",
    "~/.conda/.condarc",
    "~/.conda/condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDA_PREFIX/.condarc",
    "$CONDARC",
    "$MAMBARC",
)


def conda_settings() -> dict[str, Any]:
    """Return the user's settings for conda and mamba, merged."""
    import yaml

    settings: dict[str, Any] = {}
    for name in _CONDA_FILES:
        path = Path(os.path.expandvars(name)).expanduser()
        if path.is_file():
            text = os.path.expandvars(path.read_text(encoding="utf-8"))
            settings |= yaml.safe_load(text) or {}  # An empty file loads as None.
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    if alias:
        settings["channel_alias"] = alias
    return settings


def channel_in(settings: dict[str, Any]) -> str:
    """Return the address that these settings give conda-forge, or else just its name."""
    # A key that is written without a value loads as None, so a default for `get` would not do.
    mirrored_channels = settings.get("mirrored_channels") or {}
    channels = settings.get("channels") or []
    custom_channels = settings.get("custom_channels") or {}

    mirrors = mirrored_channels.get(_CHANNEL)
    if mirrors:
        return next(iter(mirrors))
    for channel in channels:
        if "://" in channel and channel.rstrip("/").endswith(f"/{_CHANNEL}"):
            return channel
    server = custom_channels.get(_CHANNEL) or settings.get("channel_alias")
    if server:
        return f"{server.rstrip('/')}/{_CHANNEL}"
    return _CHANNEL


async def install(package: str, prefix: Path, downloads: Path) -> None:
    """Install a package and all that it needs."""
    import rattler

    settings = conda_settings()
    config = rattler.Config.load_from_default_locations("pixi")
    proxies = settings.get("proxy_servers") or {}
    for scheme, proxy in proxies.items():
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
    """Run a coroutine to its end, unless Ctrl-C cancels it.

    It gets a thread of its own, since a notebook's thread already has an event loop.
    """
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as pool:
        task = loop.create_task(work)
        try:
            pool.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
