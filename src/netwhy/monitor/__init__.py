"""What lasts from check to check: known causes, feedback and alerts."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

Clock = Callable[[], datetime]
system_clock: Clock = partial(datetime.now, UTC)
