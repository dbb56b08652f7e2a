def test_bench_reports_each_workload(run_cli, monkeypatch):
    monkeypatch.setattr("lookonce.inference.benchmark.MEASUREMENT_SECONDS", 0.05)
    command = run_cli("bench", "--threads", 1, "--size", "160x96")
    assert command.exit_code == 0
    header, _, *rows = command.stdout.splitlines()
    assert "160x96" in header
    assert "threads: 1" in header
    assert [float(row.split()[-2]) > 0 for row in rows] == [True] * 3


def test_bench_names_missing_source(run_cli):
    command = run_cli("bench", "missing.jpg")
    assert command.exit_code == 1
    assert "missing.jpg" in command.stderr
