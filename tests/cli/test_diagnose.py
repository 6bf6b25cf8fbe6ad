import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from netwhy import diagnose
from netwhy.cli import app
from netwhy.demo import drive_test


def netwhy(*words, cwd, flags=()):
    return subprocess.run([sys.executable, *flags, "-m", "netwhy", *words], cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    drive_test(1500).write_csv(tmp_path / "drive.csv")
    return tmp_path


def test_the_demo_leaves_its_table_beside_the_results(tmp_path):
    done = netwhy("demo", "--out", "here", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "simulated" in done.stdout
    names = {path.name for path in (tmp_path / "here").iterdir()}
    assert names >= {"simulated-drive-test.csv", "rows.csv", "findings.json", "model.json", "report.html"}
    assert len(json.loads((tmp_path / "here/findings.json").read_text())["causes"]) == 5


def test_diagnose_prints_ranked_causes_without_loading_heavy_libraries(folder):
    done = netwhy("diagnose", "drive.csv", cwd=folder, flags=["-X", "importtime"])
    assert done.returncode == 0
    assert "\n1   site = " in done.stdout
    assert "throughput_mbps was taken as the KPI" in done.stdout
    assert {line.split()[-1] for line in done.stderr.splitlines()}.isdisjoint(
        {"sklearn", "scipy", "pandas", "distributed"}
    )


def test_help_does_not_load_the_library(folder):
    done = netwhy("--help", cwd=folder, flags=["-X", "importtime"])
    assert "diagnose" in done.stdout
    assert {line.split()[-1] for line in done.stderr.splitlines()}.isdisjoint({"polars", "numpy", "rich", "fastapi"})


def test_columns_gives_each_role_with_its_reason(folder):
    done = netwhy("columns", "drive.csv", "--ignore", "cell,site", cwd=folder)
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in done.stdout.splitlines() if line}
    assert lines["bytes_received"].startswith("twin number transport its name means data moved")
    assert lines["site"].startswith("ignored")
    assert lines["site"].endswith("you said so")


@pytest.mark.parametrize(
    "words",
    [
        ["absent.csv"],
        ["drive.csv", "--kpi", "nothing"],
        ["drive.csv", "--formula", "x"],
        ["drive.csv", "--out", "drive.csv"],
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(folder, words):
    done = netwhy("diagnose", *words, cwd=folder)
    assert done.returncode == 2
    assert done.stderr.startswith("netwhy: ")
    assert "Traceback" not in done.stderr
    assert [path.name for path in folder.iterdir()] == ["drive.csv"]


def test_a_value_cannot_command_the_terminal(folder):
    table = drive_test(1500)
    table.with_columns(site="\x1b]0;" + table["site"]).write_parquet(folder / "drive.parquet")
    done = netwhy("diagnose", "drive.parquet", cwd=folder)
    assert "]0;S" in done.stdout
    assert "\x1b" not in done.stdout


def test_an_explanation_leaves_the_diagnosis_whose_tickets_can_be_printed(folder, monkeypatch):
    monkeypatch.chdir(folder)
    runner, first = CliRunner(), diagnose("drive.csv")
    first.save("netwhy-out")
    assert runner.invoke(app, ["explain", "drive.csv", "--about", "line = 7"]).exit_code == 0
    assert runner.invoke(app, ["ticket", "netwhy-out", "2"]).output.strip() == first.report.ticket(2).strip()
