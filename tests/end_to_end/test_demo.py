"""`dwellrank-demo` as a process, on a small shop."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from dwellrank_demo.embedded import open_shop
from dwellrank_server.__main__ import main
from dwellrank_server.api.running import embedded
from dwellrank_server.settings import Settings
from tests.demo.toy_shop import TOY, TOY_OPTIONS, copy_home, environment, run_demo
from tests.server.waiting import free_port

PAGE = (Path(__file__).parents[2] / "docs" / "simulation.md").read_text()


def start_demo(*arguments):
    """In a process group of its own, so that whatever it starts can be found."""
    command = [sys.executable, "-m", "dwellrank_demo", *TOY_OPTIONS, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=environment(), text=True, start_new_session=True, **pipes)


def assert_nothing_runs(demo):
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


def model_of(output):
    return re.search(r", model (\S+)", output)[1]


def test_the_first_run_trains_and_tells_what_was_recorded_sent_and_ranked(first_demo_run):
    output = (first_demo_run / "output.txt").read_text()
    assert "$ dwellrank train" in output
    assert "dwellrank on a simulated shop" in output
    assert len(re.findall(r"passed over after \d", output)) == 6
    assert re.search(r"The payload is \d{3} bytes. It holds 6 exposures, and these 2 visits", output)
    assert re.search(r"6 +21 s +4 s +18 s +52 s +favorite, add_to_cart", output)
    without, with_them = zip(
        *re.findall(r"^\d\d [ +-]+(\w.*? dress) \w+[ +-]+(\w.*? dress)", output, re.M), strict=True
    )
    assert len(with_them) == 10
    assert without != with_them


def test_the_demo_keeps_to_its_own_folder_whatever_database_the_environment_names(first_demo_run):
    assert {path.name for path in first_demo_run.iterdir()} == {"dwellrank-data", "output.txt"}
    assert [path.name for path in (first_demo_run / "dwellrank-data").iterdir()] == ["demo"]


def test_a_second_run_reuses_the_model_clears_up_after_a_killed_one_and_leaves_nothing_running(
    first_demo_run, tmp_path
):
    home = copy_home(first_demo_run, tmp_path)
    (home / "demo" / "unfinished-killed").mkdir()
    with start_demo("--headless", "--home", home) as demo:
        output = demo.stdout.read()
    assert demo.returncode == 0
    assert output.startswith("dwellrank on a simulated shop")
    assert model_of(output) == model_of((first_demo_run / "output.txt").read_text())
    assert not (home / "demo" / "unfinished-killed").exists()
    assert_nothing_runs(demo)


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "kill"]
)
def test_an_interrupted_set_up_leaves_no_shop_and_no_process(send, number, tmp_path, request):
    # A shell's background job ignores Ctrl-C, and the demo would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with start_demo("--home", tmp_path) as demo:
        next(line for line in demo.stdout if line.startswith("$ dwellrank import"))
        assert "600" in demo.stdout.readline()
        send(demo.pid, number)
        demo.stdout.read()
    assert demo.returncode == 128 + number
    assert not [path for path in (tmp_path / "demo").iterdir() if path.is_dir()]
    assert_nothing_runs(demo)


def test_the_walk_takes_any_server_imports_only_the_sdk_and_leaves_no_events_there(tmp_path):
    home = tmp_path / "theirs"
    with embedded(Settings(home=home)) as server:
        books = [{"id": number, "title": f"[bold]Volume {number} :smile:"} for number in range(15)]
        headers = {"Authorization": f"Bearer {server.secret_key}"}
        httpx.post(f"{server.url}/v1/items", json={"items": books}, headers=headers, trust_env=False)
        run = run_demo("--endpoint", server.url, f"--key={server.app_key}", PYTHONPROFILEIMPORTTIME="1")
        refused = run_demo("--endpoint", server.url, "--key", "not-the-key")
    assert run.returncode == 0
    assert "no model" in run.stdout
    assert "[bold]Volume 7 :smile:" in run.stdout
    assert "dwellrank_sdk" in run.stderr
    assert not re.search("dwellrank_server|dwellrank_model", run.stderr)
    assert re.fullmatch("Error: .*401.*\n", refused.stderr)
    assert main(["export", "events", str(tmp_path / "events.csv"), "--home", str(home)]) == 0
    assert len((tmp_path / "events.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--key", "key"], "--endpoint and --key go together"),
        (["--endpoint", "nonsense", "--key", "key"], "must look like https://"),
        (["--endpoint", "http://127.0.0.1:{port}", "--key", "key"], "got no answer"),
        (["--shoppers", "0"], "must be 1 or more"),
        (["--without", "weather"], "choose from"),
        (["--write-shop", "shop", "--until", "soon"], "such as 2026-05-20"),
        (["--write-shop", f"{os.devnull}/shop"], "Not a directory"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(arguments, cause, tmp_path):
    run = run_demo(*(word.format(port=free_port()) for word in arguments), cwd=tmp_path)
    assert run.returncode
    assert re.fullmatch(f"Error: .*{cause}.*\n", run.stderr)


def test_the_page_names_every_option():
    options = set(re.findall(r"--[a-z-]+", run_demo("--help").stdout)) - {"--help"}
    assert len(options) > 10
    assert not [option for option in options if f"`{option}" not in PAGE and f" {option} " not in PAGE]


def test_the_pages_commands_write_files_that_import_whole(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (_, *write), *imports = map(str.split, re.search(r"```sh\n(.*?)\n```", PAGE, re.S)[1].splitlines())
    advice = run_demo(*write).stdout
    for command in imports:
        assert " ".join(command) in advice
        assert main(command[1:]) == 0
    events = len((tmp_path / imports[-1][-1]).read_text().splitlines()) - 1
    assert f"{events:,} new" in capsys.readouterr().out


def test_the_pages_live_shopper_runs(first_demo_run, tmp_path):
    with open_shop(TOY, copy_home(first_demo_run, tmp_path) / "demo") as shop:
        names = {"URL": shop.url, "APP_KEY": shop.app_key}
        exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    assert names["phone"].pages[0].model
    assert names["tracker"].stats()["uploaded"] > 0
