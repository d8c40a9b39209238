"""Time every command, at the usual size and at ten times it, beside its peer.

    python benchmarks/commands.py WORK [CASE ...] [--again] [--inputs-only]

Inputs and results stay in the folder WORK, so a run goes on where the last one stopped, and
`--again` measures anew. Each measurement is one process. The two longest cases, `demo` and `noise`,
run only when named.
Run it twice on a new installation, because the first run compiles Numba's kernels.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from commands_cases import CASES, OUT, Case
from decimation import measured

HERE = Path(__file__).resolve().parent
RESULTS, CALL_SECONDS = Path("results.json"), Path("call_seconds.txt")
ROUTES = ("CLI", "Bundle", "Python", "Peer")
ONLY_WHEN_NAMED = {"demo", "noise"}
CALL = """
import pathlib, time, lowpet, {libraries}
start = time.perf_counter()
lowpet.{command}(*{arguments!r}, **{options!r})
pathlib.Path("{file}").write_text(str(time.perf_counter() - start))
"""

Results = dict[str, tuple[float, float]]


def programs(case: Case) -> Iterator[tuple[str, list[str]]]:
    flags = [f"--{name}={value}" for name, value in case.options.items()]
    yield "CLI", [*case.launcher, sys.executable, "-m", "lowpet", *case.words, *flags]
    if case.bundle:
        yield "Bundle", [sys.executable, "-m", "monai.bundle", *case.bundle]
    if case.libraries:
        command, *arguments = case.words
        call = {"command": command, "arguments": arguments, "options": case.options}
        code = CALL.format(libraries=case.libraries, file=CALL_SECONDS, **call)
        yield "Python", [sys.executable, "-c", code]
    if case.peer and shutil.which(case.peer.words[0]):
        yield "Peer", case.peer.words


def measure(route: str, program: list[str]) -> tuple[float, float]:
    shutil.rmtree(OUT, ignore_errors=True)
    seconds, _, megabytes = measured(program, OUT)
    return float(CALL_SECONDS.read_text()) if route == "Python" else seconds, megabytes


def table(results: Results) -> str:
    rows = [["Command", "Size", *ROUTES, "Peer / CLI"], ["---"] * (len(ROUTES) + 3)]
    for case in CASES:
        found = {route: results.get(case.key(route)) for route in ROUTES}
        cells = [f"{it[0]:.2f} s, {it[1]:.0f} MiB" if it else "-" for it in found.values()]
        ratio = "-"
        if case.peer and found["Peer"] and found["CLI"]:
            cells[-1] = f"{case.peer.name}: {cells[-1]}"
            ratio = f"{found['Peer'][0] / found['CLI'][0]:.1f}"
        if found["CLI"]:
            rows.append([f"`{case.words[0]}`", case.size, *cells, ratio])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    names = list(dict.fromkeys(case.name for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    usual = [name for name in names if name not in ONLY_WHEN_NAMED]
    parser.add_argument("cases", nargs="*", default=usual, help=f"of {', '.join(names)}")
    parser.add_argument("--again", action="store_true", help="measure what is measured already")
    parser.add_argument("--inputs-only", action="store_true", help="make the inputs and stop")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(names):
        parser.error(f"no case is called {unknown.pop()}")
    chosen = [case for case in CASES if case.name in options.cases]
    options.work.mkdir(parents=True, exist_ok=True)
    os.chdir(options.work)
    os.environ |= {"PYTHONPATH": str(HERE), "MLFLOW_TRACKING_URI": "sqlite:///runs.db"}
    # In another process, because a child's peak memory starts from its parent's.
    inputs = [word for case in chosen for word in case.inputs]
    subprocess.run([sys.executable, HERE / "commands_inputs.py", *inputs], check=True)
    results: Results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for case in [] if options.inputs_only else chosen:
        for route, program in programs(case):
            if options.again or case.key(route) not in results:
                print(case.key(route), file=sys.stderr)
                results[case.key(route)] = measure(route, program)
                RESULTS.write_text(json.dumps(results, indent=1))
    print(table(results))


if __name__ == "__main__":
    main()
