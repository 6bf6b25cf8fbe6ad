"""`netwhy diagnose` as a whole process, with every file written.

With --shared, against the `tree` recipe (LightGBM residuals and a regression tree), in turn, as medians of three runs.
Then each command and each input format on a small and a large simulated drive test, beside the call in Python: the
quickest of three runs.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import netwhy
from benchmarks._process import NETWHY, Timing, measure, shared_script, timed
from netwhy.demo import drive_test

SIZES = (1000, 200_000)
SITE = "site = 'S14'"
FORMATS = {
    "csv": lambda table, path: table.write_csv(path),
    "csv.gz": lambda table, path: table.write_csv(path, compression="gzip"),
    "parquet": lambda table, path: table.write_parquet(path),
    "jsonl": lambda table, path: table.write_ndjson(path),
    "xlsx": lambda table, path: table.write_excel(path),
}


def against_the_recipe(shared: Path) -> None:
    print("| table | netwhy | the `tree` recipe | ratio |\n|---|---|---|---|")
    for line in shared_script(shared / "benchmark/speed.py", "netwhy diagnose").splitlines():
        size, figures = line.split(maxsplit=1)
        print(f"| {size} | {figures.replace('; tree ', ' | ').replace('; ', ' | ')} |", flush=True)


def times_at(rows: int, folder: Path) -> dict[str, tuple[Timing, Timing]]:
    """For each task, the times of the command and of the call."""
    table, out = drive_test(rows, seed=7), folder / "out"
    paths = {suffix: folder / f"{rows}.{suffix}" for suffix in FORMATS}
    for suffix, write in FORMATS.items():
        write(table, paths[suffix])
    csv, model, halves = paths["csv"], folder / f"{rows}/model.json", [folder / f"{rows}-{half}.csv" for half in "ab"]
    netwhy.diagnose(csv).save(model.parent)
    for half, path in zip(table.iter_slices(rows // 2), halves, strict=True):
        half.write_csv(path)

    def task(command: str, *inputs: Path, **options: object) -> tuple[list, Callable[[], object]]:
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        return [command, *inputs, *flags, "--out", out], lambda: getattr(netwhy, command)(*inputs, **options).save(out)

    tasks = {
        **{f"`diagnose`, {suffix}": task("diagnose", path) for suffix, path in paths.items()},
        **{f"`diagnose --method {name}`": task("diagnose", csv, method=name) for name in ("ttrees", "strees")},
        "`diagnose --by`, 5 groups": task("diagnose", csv, by="device"),
        "`check`": task("check", model, csv),
        "`compare`, two files": task("compare", *halves),
        "`compare --at`": task("compare", csv, at=str(table["time"][rows // 2])),
        "`compare --between`, 5 values": task("compare", csv, between="device"),
        "`explain`": task("explain", csv, about=SITE),
        "`explain --model`": task("explain", csv, about=SITE, model=model),
        "`columns`": (["columns", csv], partial(netwhy.inspect_columns, csv)),
    }
    return {
        name: (timed(partial(measure, [*NETWHY, *words]), runs=3), timed(call, runs=3))
        for name, (words, call) in tasks.items()
    }


def run(shared: Path | None) -> None:
    if shared:
        against_the_recipe(shared)
    print(f"\n`netwhy --help` takes {timed(partial(measure, [*NETWHY, '--help']), runs=9).wall:.2f} s.\n")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (times_at(rows, Path(folder)) for rows in SIZES)
    print("| seconds |", *(f"{rows:,} rows | CPU | in Python |" for rows in SIZES))
    print("|---" + "|--:" * 6 + "|")
    for name in small:
        cells = (
            f"{command.wall:.2f} | {command.cpu:.2f} | {call.wall:.2f} |"
            for command, call in (small[name], large[name])
        )
        print(f"| {name} |", *cells)
