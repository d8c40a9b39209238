"""The `lowpet` program: run one public function, print its result, explain a user's mistake."""

import json
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import lowpet
from lowpet.cli.arguments import parse_arguments, usage
from lowpet.cli.printing import as_text, plain
from lowpet.cli.startup import tune_process
from lowpet.commands import SUMMARIES
from lowpet_data.errors import InputError, did_you_mean

HELP_FLAGS = {"--help", "-h"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A result that lists `failures` exits with 1."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    logging.basicConfig(format="%(message)s")
    for package in ("lowpet", "lowpet_data"):
        logging.getLogger(package).setLevel(logging.INFO)
    if arguments is None:
        # Unwind on `kill` as on Ctrl-C, so that partial outputs are removed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(words, own_process=arguments is None)
    except (InputError, OSError) as error:
        print(f"lowpet: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lowpet: interrupted", file=sys.stderr)
        return 130


def _run(words: list[str], *, own_process: bool) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if not words or words[0] in HELP_FLAGS:
        print(_overview())
        return 0
    name, *rest = words
    if name == "--version":
        print(lowpet.__version__)
        return 0
    if name not in SUMMARIES:
        hint = did_you_mean(name, SUMMARIES) or "see lowpet --help"
        raise InputError(f"unknown command '{name}': {hint}")
    command = getattr(lowpet, name)
    if HELP_FLAGS & set(rest):
        print(usage(command))
        return 0
    options = parse_arguments(command, [word for word in rest if word != "--json"])
    if own_process:
        tune_process(name, (command.__kwdefaults__ or {}) | options)
    with redirect_stdout(sys.stderr):
        result = plain(command(**options))
    text = json.dumps(result, indent=2) if "--json" in rest else as_text(result)
    # The work is done, so a letter that the terminal lacks must not fail the command.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 1 if result.get("failures") else 0


def _overview() -> str:
    lines = [f"  {name:<12} {summary}" for name, summary in SUMMARIES.items()]
    closing = "lowpet COMMAND --help shows its options. --json prints any result as JSON."
    return "\n".join(["usage: lowpet COMMAND ...", "", *lines, "", closing])
