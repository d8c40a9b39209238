"""Time every command by each route, at the usual size and at ten times it, beside its peer.

    python benchmarks/commands.py WORK [ROW ...] [--routes CLI Python] [--times 1] [--cpu]

A ROW is a command, or a name that `--help` lists. The two longest, `demo` and `noise`, run only
when named. Inputs stay in the folder WORK, and so do the results, for `--resume`. Each measurement
is one process, which is repeated if Numba compiled in it.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from commands_cases import CASES, FOR_METHODS, OUT, Case
from decimation import measured

import lowpet
import lowpet_data

HERE = Path(__file__).resolve().parent
RESULTS = Path("results.json")
ROUTES = ("CLI", "Bundle", "Python", "Peer")
ONLY_WHEN_NAMED = ("demo", "noise")

# Seconds, CPU seconds and peak MiB, or nothing for a process that failed.
Figures = list[float]
Results = dict[str, Figures]


def by_program(*words: str) -> Figures:
    return list(measured(list(words), OUT))


def by_call(libraries: str, code: str) -> Figures:
    """A fork of a process that has loaded MONAI spares the run those seconds for every call."""
    context = multiprocessing.get_context("forkserver" if libraries == FOR_METHODS else "spawn")
    OUT.mkdir()
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(timed, libraries, code).result()


def timed(libraries: str, code: str) -> Figures:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    exec(f"import lowpet, {libraries}", names := {})
    start, cpu = time.perf_counter(), time.process_time()
    exec(code, names)
    seconds = time.perf_counter() - start, time.process_time() - cpu
    return [*seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def routes(case: Case) -> Iterator[tuple[str, Callable[[], Figures]]]:
    if case.words:
        flags = [f"--{name}={value}" for name, value in case.options.items()]
        program = [*case.launcher, sys.executable, "-m", "lowpet"]
        yield "CLI", partial(by_program, *program, *case.words, *flags)
    if case.bundle:
        yield "Bundle", partial(by_program, sys.executable, "-m", "monai.bundle", *case.bundle)
    if case.libraries:
        call = case.code or f"lowpet.{case.words[0]}(*{case.words[1:]!r}, **{case.options!r})"
        yield "Python", partial(by_call, case.libraries, call)
    if case.peer and shutil.which(case.peer.words[0]):
        yield "Peer", partial(by_program, *case.peer.words)


def compiled_since(moment: float) -> bool:
    packages = (Path(package.__file__).parent for package in (lowpet, lowpet_data))
    return any(file.stat().st_mtime > moment for each in packages for file in each.rglob("*.nbc"))


def measure(run: Callable[[], Figures]) -> Figures:
    """A failure is shown and leaves its cell empty, so that an unattended run goes on."""
    for _ in range(2):
        shutil.rmtree(OUT, ignore_errors=True)
        start = time.time()
        try:
            figures = run()
        except Exception:
            traceback.print_exc()
            return []
        if not compiled_since(start):
            break
    return figures


def table(cases: list[Case], results: Results, *, cpu: bool) -> str:
    rows = [["Command", "Size", *ROUTES], ["---"] * (len(ROUTES) + 2)]
    for case in cases:
        found = [results.get(case.key(route)) for route in ROUTES]
        cells = [
            "-" if it is None else f"{it[cpu]:.2f} s, {it[2]:.0f} MiB" if it else "failed"
            for it in found
        ]
        if case.peer and found[-1]:
            cells[-1] = f"{case.peer.name}: {cells[-1]}"
        if any(it is not None for it in found):
            rows.append([f"`{case.title}`", case.size, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def read_options() -> argparse.Namespace:
    names = list(dict.fromkeys(name for case in CASES for name in case.names))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(names)}")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    parser.add_argument("--times", nargs="+", type=int, choices=(1, 10), default=(1, 10))
    parser.add_argument("--cpu", action="store_true", help="print CPU time, for a busy machine")
    parser.add_argument("--resume", action="store_true", help="keep what is measured already")
    parser.add_argument("--inputs-only", action="store_true", help="make the inputs and stop")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no row is called {unknown.pop()}")
    return options


def is_chosen(case: Case, rows: list[str]) -> bool:
    if case.name in ONLY_WHEN_NAMED:
        return case.name in rows
    return not rows or bool(set(case.names) & set(rows))


def main() -> None:
    options = read_options()
    chosen = [c for c in CASES if is_chosen(c, options.rows) and c.times in options.times]
    options.work.mkdir(parents=True, exist_ok=True)
    paths = [HERE, *map(Path, filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep)))]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path.resolve()) for path in paths)
    os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///runs.db"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.chdir(options.work)
    # In another process, because a child's peak memory starts from its parent's.
    inputs = [word for case in chosen for word in case.inputs]
    subprocess.run([sys.executable, HERE / "commands_inputs.py", *inputs], check=True)
    if options.inputs_only:
        return
    multiprocessing.set_forkserver_preload(["lowpet", FOR_METHODS])
    resumed = options.resume and RESULTS.exists()
    results: Results = json.loads(RESULTS.read_text()) if resumed else {}
    for case in chosen:
        for route, run in routes(case):
            if route in options.routes and not results.get(key := case.key(route)):
                print(key, file=sys.stderr)
                results[key] = measure(run)
                RESULTS.write_text(json.dumps(results, indent=1))
    print(table(chosen, results, cpu=options.cpu))
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
