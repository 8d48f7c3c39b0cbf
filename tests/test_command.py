import subprocess
import sys

import pytest

from stepcue.command import MODULES, main


def test_help_loads_nothing_heavy():
    script = "import sys, stepcue.command as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(MODULES) <= set(printed.split())
    assert not {"numpy", "pydantic", "flask"} & set(printed.split())


def test_no_command_loads_a_slow_library_before_it_is_used():
    script = "import sys, stepcue.command as c; [__import__(name) for name in c.MODULES.values()]; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert set(MODULES.values()) <= set(printed.split())
    slow = {"alembic", "formulaic", "matplotlib", "statsmodels", "offline.sizing.simulated_result"}
    assert not slow & set(printed.split())


def test_commands_that_need_no_sampler_do_not_load_numba():
    modules = ", ".join(MODULES[name] for name in ("init", "token", "staff", "backup", "export"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('numba' in sys.modules)"], check=True)


@pytest.mark.parametrize("name", MODULES)
def test_every_command_but_serve_can_print_json(name, cli):
    subcommands = getattr(main.get_command(None, name), "commands", None)
    for words in [(name, subcommand) for subcommand in subcommands] if subcommands else [(name,)]:
        assert ("--json" in cli(*words, "--help")) == (name != "serve")


def test_a_mistake_is_a_message_and_writes_nothing(cli, tmp_path):
    (tmp_path / "study.toml").write_text("name = 1")
    assert "study.toml: name:" in cli(
        "sample-trial", tmp_path / "out.csv", "--study", tmp_path / "study.toml", fails=True
    )
    assert "there is no folder" in cli("sample-trial", tmp_path / "nowhere/out.csv", fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["study.toml"]
