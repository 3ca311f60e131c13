import asyncio
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pystan_mix import StanError
from pystan_mix.engine import build, download, toolchain


def fake_cmdstan(folder, version):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "makefile").write_text(f"help:\nCMDSTAN_VERSION := {version}\n")
    return folder


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTAN_MIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CMDSTAN", raising=False)
    return tmp_path / "cache"


def test_an_existing_cmdstan_is_used_and_nothing_is_downloaded(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "mine", "2.38.0")))
    assert toolchain.find_toolchain() == toolchain.Toolchain(tmp_path / "mine", "2.38.0")
    assert not empty_cache.exists()


@pytest.mark.parametrize(("version", "message"), [("2.30.1", "too old"), ("", "not a CmdStan")])
def test_an_unusable_cmdstan_is_named(tmp_path, monkeypatch, version, message):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "mine", version)))
    with pytest.raises(StanError, match=f"mine.*{message}.*unset it"):
        toolchain.find_toolchain()


def test_a_failed_download_says_what_to_do_and_heals_even_inside_an_event_loop(
    empty_cache, monkeypatch, capsys
):
    async def interrupted(prefix):
        (prefix / "half").mkdir(parents=True)
        raise OSError("network is unreachable")

    async def whole(prefix):
        fake_cmdstan(prefix / "bin" / "cmdstan", "2.39.0")

    async def in_a_notebook():
        return toolchain.find_toolchain()

    monkeypatch.setattr(toolchain, "_install", interrupted)
    with pytest.raises(StanError, match=r"(?s)unreachable.*pystan-mix setup.*set CMDSTAN"):
        toolchain.find_toolchain()
    monkeypatch.setattr(toolchain, "_install", whole)
    assert asyncio.run(in_a_notebook()).version == "2.39.0"
    assert not list(empty_cache.glob("*/half"))
    assert f"from conda-forge to {empty_cache}" in capsys.readouterr().err


def test_a_cache_under_a_space_gets_a_private_stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTAN_MIX_CACHE", str(tmp_path / "mes données"))
    root = toolchain.cache_root()
    try:
        assert str(root).isascii()
        assert " " not in str(root)
        assert root.stat().st_mode & 0o777 == 0o700
        root.chmod(0o777)
        with pytest.raises(StanError, match="not private"):
            toolchain.cache_root()
    finally:
        root.rmdir()


def test_only_a_changed_source_is_built_again(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "mine", "2.39.0")))
    monkeypatch.setattr(build.Program, "_compile", lambda self, toolchain, folder: folder.mkdir())
    found = []
    for header in (b"old", b"old", b"new"):
        monkeypatch.setattr(build, "_sources", lambda program, text=header: {"kernel.hpp": text})
        found.append(build.Program("direct").executable())
    assert found[0] == found[1] != found[2]


def test_a_program_that_does_not_compile_gives_the_compilers_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", os.fspath(toolchain.find_toolchain().cmdstan))
    monkeypatch.setenv("PYSTAN_MIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "stan_folder", lambda: tmp_path)
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/resident.hpp").touch()
    (tmp_path / "tuned/legs.hpp").touch()
    (tmp_path / "broken.stan").write_text("model { target += nowhere; }")
    with pytest.raises(StanError, match=r"(?s)could not compile broken\.stan.*Semantic error"):
        build.Program("broken").executable()
    assert not list(tmp_path.glob("cache/programs/*/complete"))


@pytest.mark.parametrize(
    ("version", "untested"),
    [("2.37.0", False), ("2.39.1", False), ("2.40.0-rc1", True), ("2.100.0", True), ("3.0", True)],
)
def test_a_failed_build_blames_only_an_untested_cmdstan(
    empty_cache, tmp_path, monkeypatch, version, untested
):
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(tmp_path / "mine", version)))
    monkeypatch.setattr(build, "_COMPILE", "raise SystemExit('error: no such header')")
    with pytest.raises(StanError, match="no such header") as failure:
        build.Program("direct").executable()
    for words in (f"{version} is newer than any", "CmdStan 2.37 to 2.39, or unset it"):
        assert (words in str(failure.value)) == untested


@pytest.mark.parametrize(
    ("settings", "channel"),
    [
        ({"channels": ["defaults", "conda-forge"]}, "conda-forge"),
        ({"channel_alias": "https://example.org/c/"}, "https://example.org/c/conda-forge"),
        ({"custom_channels": {"conda-forge": "https://a.test"}}, "https://a.test/conda-forge"),
        ({"mirrored_channels": {"conda-forge": ["https://a.test/cf"]}}, "https://a.test/cf"),
        ({"channels": ["https://a.test/x", "file:///c/conda-forge"]}, "file:///c/conda-forge"),
    ],
)
def test_each_way_that_conda_names_a_mirror(settings, channel):
    assert download.channel_in(settings) == channel


def test_the_download_asks_the_users_mirror(empty_cache, tmp_path, monkeypatch):
    asked = []

    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Empty) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "rc").write_text(f"channel_alias: http://127.0.0.1:{server.server_port}/m\n")
        monkeypatch.setattr(download, "_CONDA_FILES", ["$CONDARC"])
        monkeypatch.setenv("CONDARC", str(tmp_path / "rc"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("CONDA_CHANNEL_ALIAS", raising=False)
        with pytest.raises(StanError, match="Could not get CmdStan"):
            toolchain.find_toolchain()
        server.shutdown()
    assert asked
    assert all(path.startswith("/m/conda-forge/") for path in asked)


def test_the_first_ctrl_c_cancels_a_download():
    ended = []

    async def endless():
        try:
            await asyncio.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            ended.append("cancelled")

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # CI may ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            download.run_until_interrupted(endless())
    finally:
        signal.signal(signal.SIGINT, handler)
    assert ended == ["cancelled"]


def test_other_systems_get_what_they_need_or_a_reason(tmp_path, monkeypatch):
    (tmp_path / "arm64-apple-darwin20-clang++").touch()
    monkeypatch.delenv("SDKROOT", raising=False)
    monkeypatch.setattr(toolchain.subprocess, "check_output", lambda *_, **__: "/sdk\n")
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="darwin"))
    assert toolchain.Toolchain(tmp_path / "cmdstan", "2.39.0").environment()["SDKROOT"] == "/sdk"
    toolchain.sys.platform = "win32"
    with pytest.raises(StanError, match=r"Windows.*WSL"):
        toolchain.find_toolchain()
