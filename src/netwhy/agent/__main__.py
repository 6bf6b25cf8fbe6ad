"""The agent as a process. `netwhy agent` hands over to it, and the single file starts here."""

import fcntl
import logging
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from netwhy.agent.device import CommandDevice
from netwhy.agent.link import ControllerAway, HttpLink
from netwhy.agent.loop import Agent, explain, introduction, problems_in
from netwhy.agent.rulebook import Rulebook, own_rules
from netwhy.agent.settings import AgentSettings, read_settings
from netwhy.errors import NetwhyError
from netwhy.rules import UNKNOWN

log = logging.getLogger("netwhy.agent")


def check_setup(settings: AgentSettings, folder: Path) -> None:
    """Take one reading, print the verdict of the element's own rules, and try the controller. Nothing is changed."""
    rulebook, device = Rulebook(own_rules(settings.rules, folder), folder), CommandDevice(settings)
    if settings.inputs.interface:  # a rate needs two readings
        device.read()
        time.sleep(min(settings.interval, 2))
    reading = device.read()
    verdict = rulebook.judge(reading.inputs)
    print(explain(rulebook.rules, verdict, reading))
    print(f"{settings.outcome.name}: {'not measured' if reading.outcome is None else reading.outcome}")
    problems = problems_in(settings, reading, verdict)
    if not problems and verdict.state == UNKNOWN:
        problems.append("the rules reach no verdict on these inputs")
    if not problems and reading.outcome is None and settings.controller and settings.remedy.mode == "live":
        problems.append("there is no outcome to judge the remedies by")
    faults = [f"{'; '.join(problems)}. Check [inputs], [outcome] and `rules` in the settings."] * bool(problems)
    if faults := faults + _check_controller(settings, folder):
        raise NetwhyError(" ".join(faults))


def _check_controller(settings: AgentSettings, folder: Path) -> list[str]:
    if not settings.controller:
        return []
    try:
        answer = HttpLink(settings.controller, folder).check(introduction(settings, time.time()))
    except ControllerAway as error:
        return [f"The controller does not take this element: {error}. Check [controller], `name` and `group`."]
    print(f"controller: takes {settings.name} in the group {settings.group}")
    if answer.stopped:
        print(f"Remedies are stopped: {answer.stopped}")
    if settings.outcome.target is None and settings.feedback.method == "outcome":
        print("Without `outcome.target`, no rules are learned from this element.")
    unknown = ", ".join(answer.unknown_neighbours)
    return [f"The controller knows no {unknown}. Mend `remedy.neighbours`, or make their tokens."] * bool(unknown)


def run(settings: AgentSettings, folder: Path, clock: Callable[[], float] = time.time) -> None:
    """Step at every interval until SIGTERM or SIGINT. `clock` gives the seconds since 1970."""
    rules = own_rules(settings.rules, folder)
    link = HttpLink(settings.controller, folder) if settings.controller else None
    state = folder / (settings.state or f"{settings.name}.state")
    _claim(state)
    device, stops = CommandDevice(settings), list[int]()
    agent = Agent(settings, rules, device, link, state, random.Random())

    def stop(number: int, _: object) -> None:
        stops.append(number)
        device.close()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    log.info("Watching %s%s.", settings.name, " as a dry run" if settings.remedy.dry_run else "")
    while not stops:
        next_step = time.monotonic() + settings.interval
        agent.step(clock())
        while not stops and (wait := next_step - time.monotonic()) > 0:
            time.sleep(min(wait, 0.5))
    agent.seal()


def _claim(state: Path) -> None:
    """Lock the folder for the life of the process: two agents would spend the budget twice."""
    try:
        state.mkdir(parents=True, exist_ok=True, mode=0o700)
        fcntl.flock(os.open(state / "lock", os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NetwhyError(
            f"Another agent is using {state}. Stop it, or give this one its own `name` and `state`."
        ) from None
    except OSError as error:
        raise NetwhyError(f"Cannot use {state}: {error.strerror}. Set `state` to a writable folder.") from error


def main() -> None:
    """Parse the arguments and run. argparse is too dear here: it takes a megabyte of the 25."""
    flags = {word for word in sys.argv[1:] if word.startswith("-")}
    words = [word for word in sys.argv[1:] if word not in flags]
    logging.basicConfig(
        level="DEBUG" if "--verbose" in flags else "INFO", format="%(asctime)s %(levelname)s %(message)s"
    )
    try:
        if len(words) not in (1, 2) or flags - {"--check", "--verbose"}:
            raise NetwhyError("The agent takes: SETTINGS.toml or UCI_FILE SECTION, then [--check] [--verbose]")
        file = Path(words[0]).absolute()
        settings, folder = read_settings(file, *words[1:]), file.parent
        os.chdir(folder)  # for the commands
        (check_setup if "--check" in flags else run)(settings, folder)
    except NetwhyError as error:
        print(f"netwhy: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
