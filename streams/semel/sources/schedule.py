"""The instants of a cron schedule in a time zone. No I/O and no clock."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from semel.core.errors import ConfigError
from semel.core.functions import zones

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule:
    def __init__(self, text: str, zone: str) -> None:
        if zone != "UTC" and zone not in zones():
            raise ConfigError(f'zone: "{zone}" is not a time zone. Use a name such as "Europe/Paris".')
        fields = _NAMED.get(text.strip().lower(), text).split()
        try:
            parsed = CronSim(" ".join(fields), datetime(2000, 1, 1))
            next(parsed)
        except (CronSimError, StopIteration) as error:
            raise ConfigError(
                f'schedule: "{text}" will not do: {str(error).lower() or "it never comes"}. Write the minute, hour, '
                'day of the month, month and day of the week, such as "30 9 * * MON-FRI".'
            ) from None
        # cronsim minds clock changes only with five fields, so the seconds are kept from it.
        self._minutes = " ".join(fields[-5:])
        self._seconds = sorted(parsed.seconds)
        self._zone = ZoneInfo(zone)
        self.definition = f"{' '.join(fields)} {zone}"

    def after(self, instant: float) -> Iterator[int]:
        """The later instants, in seconds since 1970. They strictly increase."""
        for minute in CronSim(self._minutes, datetime.fromtimestamp(instant - 60, self._zone)):
            for second in self._seconds:
                # Asked during a repeated hour, cronsim can answer with a time in the first one, which has passed.
                if (tick := int(minute.timestamp()) + second) > instant:
                    yield tick
                    instant = tick
