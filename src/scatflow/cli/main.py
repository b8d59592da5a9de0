"""The `scatflow` command. Help needs nothing slow, so Hydra is imported only to run."""

import argparse
import atexit
import dataclasses
import gc
import signal
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from scatflow.cli.commands import COMMANDS, CONF, GROUPS, SWEEPS, Command, options
from scatflow.cli.errors import EXPECTED, Terminated, complain, describe
from scatflow.core.errors import ScatflowError

CARRY_ON = "the same command with the same out carries on"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit code."""
    # Collecting garbage among torch's many objects, while it loads and at exit, takes a second.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    earlier_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except EXPECTED as error:
        complain(describe(error))
        return 1
    except KeyboardInterrupt:
        complain(f"interrupted; {CARRY_ON}")
        return 128 + signal.SIGINT
    except Terminated:
        complain(f"terminated; {CARRY_ON}")
        return 128 + signal.SIGTERM
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _run(arguments: list[str]) -> int:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print(_overview())
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(f"scatflow {version('scatflow')}")
        return 0
    if name not in COMMANDS:
        raise ScatflowError(f"{name} is not a command; choose from {', '.join(COMMANDS)}")

    parser = _parser(COMMANDS[name])
    flags = parser.parse_intermixed_args(rest)
    if flags.help:
        print(parser.format_help(), _settings_and_examples(COMMANDS[name]), sep="\n")
        return 0
    from scatflow.cli.dispatch import dispatch

    return dispatch(
        COMMANDS[name], flags.overrides, flags.multirun, bool(flags.cfg), flags.config_dir
    )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ScatflowError(f"{message}; settings are written KEY=VALUE, see {self.prog} --help")


def _parser(command: Command) -> argparse.ArgumentParser:
    parser = _Parser(
        f"scatflow {command.name}", description=command.purpose, add_help=False, allow_abbrev=False
    )
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    add("-h", "--help", action="store_true", help="show this help")
    add("-m", "--multirun", action="store_true", help="run each of KEY=A,B or 'KEY=range(N)'")
    add("-c", "--cfg", choices=["job"], help="print every setting, and run nothing")
    add("--config-dir", metavar="DIR", help="a folder of your own options, laid out like conf/")
    return parser


def _overview() -> str:
    return "\n".join(
        [
            "usage: scatflow COMMAND [-m] [KEY=VALUE ...]",
            "",
            "From galaxy catalogues and lensing maps to calibrated posteriors.",
            "",
            "commands:",
            *(f"  {command.name:<11}{command.purpose}" for command in COMMANDS.values()),
            "",
            "examples:",
            *(f"  scatflow train {example}" for example in COMMANDS["train"].examples[:3]),
            "  scatflow train --help",
        ]
    )


def _settings_and_examples(command: Command) -> str:
    names = [field.name for field in dataclasses.fields(command.settings_class)]
    with_experiment = [*names, "experiment"] if "dataset" in names else names
    choices = {group: options(CONF / group) for group in GROUPS if group in with_experiment}
    if "trainer" in names:
        choices["sweep"] = [*options(SWEEPS), "FILE.yaml"]
    plain = ", ".join(name for name in names if name not in choices)

    def row(label: str, text: str) -> str:
        return textwrap.fill(text, 96, initial_indent=f"  {label:<14}", subsequent_indent=" " * 16)

    return "\n".join(
        [
            "settings (--cfg job prints them all; reach into a section as in SECTION.NAME=VALUE):",
            *(row(f"{group}=", ", ".join(listed)) for group, listed in choices.items()),
            textwrap.fill(plain, 96, initial_indent="  ", subsequent_indent="  "),
            "",
            "examples:",
            *(f"  scatflow {command.name} {example}" for example in command.examples),
        ]
    )
