"""The `autoscore` command. Commands load on use, and import their jobs only when run, so help is quick."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter, UnusedCliTokensError

from autoscore import __version__
from autoscore.card.errors import InputError
from autoscore.cli.terminal import OPTIONS, as_typed
from autoscore.study.outputs import STOP_SIGNALS

# The module of each command.
COMMANDS = {
    "demo": "build",
    "build": "build",
    "tune": "build",
    "score": "in_use",
    "export": "in_use",
    "validate": "in_use",
    "recalibrate": "in_use",
    "monitor": "in_use",
    "cohort": "build",
    "simulate": "build",
    "sert": "build",
}
_NO_NEGATIVES = Parameter(negative=())


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status: 2 for a user's mistake, 1 for refused rows."""
    app = App(
        name="autoscore",
        help="Derive, test and export clinical point scores.",
        version=__version__,
        help_format="markdown",
        default_parameter=_NO_NEGATIVES,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    named = [name for name in arguments[:1] if name in COMMANDS]
    for position, name in enumerate(named or COMMANDS):
        command = getattr(import_module(f"autoscore.cli.{COMMANDS[name]}"), name)
        app.command(command, name=name, sort_key=position)
    OPTIONS.set(options_of(app[named[0]]) if named else {})
    try:
        status = int(app(list(arguments), exit_on_error=False, print_error=False) or 0)
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        command = " ".join(["autoscore", *named])
        print(f"Error: {_in_plain_words(error)} See `{command} --help`.", file=sys.stderr)
    except InputError as error:
        print(f"Error: {as_typed(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Earlier results are as they were.", file=sys.stderr)
        return 130
    except OSError as error:
        # Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has seen enough.
            return 141
        place = error.filename or "The output is incomplete"
        print(f"Error: {place}: {error.strerror or error}.", file=sys.stderr)
    return 2


def options_of(command: App) -> dict[str, str]:
    """Return the option for each setting of a command. One that is repeated, --grade, also stands for `grades`."""
    options = {
        argument.field_info.name: " or ".join(argument.names)
        for argument in command.assemble_argument_collection(default_parameter=_NO_NEGATIVES)
        if argument.name.startswith("--")
    }
    return {f"{name}s": option for name, option in options.items()} | options


def _in_plain_words(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        words = " ".join(error.unused_tokens or ())
        if words.startswith(("–", "—")):
            return f"{words!r} starts with a long dash. Type two hyphens (--) before an option."
        return (
            f'{words!r} is left over. Put "straight quotes" around a name with spaces, and repeat an '
            "option for each of several values."
        )
    if isinstance(error, MissingArgumentError) and error.argument and not error.tokens_so_far:
        name = error.argument.name
        if name == "--out":
            return "Say where the results go, with --out and a name."
        return f"{name} is missing its value."
    return str(error)


def main() -> None:
    # A short command is mostly imports. Spare it the search for plug-ins, and for garbage where there is none.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.set_threshold(100_000)
    # Unwind, so that no draft with patients' rows is left behind. A signal that `nohup` ignores stays ignored.
    for each in STOP_SIGNALS:
        if signal.getsignal(each) == signal.SIG_DFL:
            signal.signal(each, lambda number, _: sys.exit(128 + number))
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
