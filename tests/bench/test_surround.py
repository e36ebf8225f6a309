"""`reindrive bench surround`."""

from reindrive.bench.suite import BenchConfig, bench, show


def test_each_way_of_drawing_a_frame_is_timed_and_the_stock_pipeline_stands_beside_its_like(capsys):
    report = bench(BenchConfig(names=("surround",), solver_steps=1, device="cpu"))
    rows = [(row["name"], row["solver_steps"], row["seconds"] > 0, "speedup" in row) for row in report["results"]]
    assert rows == [
        ("surround", 1, True, True),
        ("surround-joined", 1, True, False),
        ("surround-previous", 1, True, False),
    ]
    show(report)
    assert "the stock pipeline's peak is" in capsys.readouterr().out


def test_solver_steps_that_would_do_nothing_are_refused(cli):
    assert "is for `reindrive bench surround`" in cli("bench", "step", "--solver_steps", 8, code=2).err
    assert "from 1 to 200" in cli("bench", "surround", "--solver_steps", 0, code=2).err
