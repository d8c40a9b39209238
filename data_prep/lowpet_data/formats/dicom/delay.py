"""The time from a DICOM series' injection to its scan, where dates may be missing or shifted."""

from datetime import datetime, timedelta

from pydicom import Dataset

from lowpet_data.formats.dicom.tags import moment, text, time_of_day, utc_offset
from lowpet_data.suv import MAX_HALF_LIVES, MAX_LEAD_S

_DAY_S = 86400.0
# Nobody scans this late, so the date is an anonymiser's.
_SHIFTED_HALF_LIVES = 30
# A later time of day is the evening before's only within this. Beyond it, it is a typing error.
_LONGEST_OVERNIGHT_S = 8 * 3600
_DATE_TIME = "RadiopharmaceuticalStartDateTime (0018,1078)"
_TIME = "RadiopharmaceuticalStartTime (0018,1072)"


def read_delay(
    drug: Dataset, started: datetime, zone: timedelta | None, half_life_s: float | None
) -> tuple[float | None, str]:
    """The delay in seconds; or None, and the doubt that the header leaves if it gives a time."""
    stamp = text(drug, "RadiopharmaceuticalStartDateTime")
    local = text(drug, "RadiopharmaceuticalStartTime")
    injected, time = moment(stamp, zone) or moment(stamp[:8] + local), time_of_day(local)
    # Only for so short a life would a day more leave nothing to scan.
    short_lived = half_life_s is not None and MAX_HALF_LIVES * half_life_s < _DAY_S
    if injected:
        if zone is None and utc_offset(stamp) is not None and time is not None:
            injected = _on_the_same_clock(injected, time, utc_offset(stamp) or timedelta())
        delay_s = (started - injected).total_seconds()
        shifted = not -MAX_LEAD_S < delay_s < _SHIFTED_HALF_LIVES * (half_life_s or 0)
        if not (short_lived and shifted and injected.date() != started.date()):
            return delay_s, ""
        time = _since_midnight(injected) if time is None else time
    if time is None:
        return None, ""
    if not short_lived:
        return None, (
            f"a time of day alone does not fix it for this half-life: add {_DATE_TIME} to {_TIME}"
        )
    delay_s = (_since_midnight(started) - time).total_seconds()
    if delay_s > _DAY_S - MAX_LEAD_S:
        return delay_s - _DAY_S, ""
    if delay_s > -MAX_LEAD_S:
        return delay_s, ""
    if delay_s + _DAY_S < _LONGEST_OVERNIGHT_S:
        return delay_s + _DAY_S, ""
    return None, (
        f"{_TIME} is {-delay_s / 3600:.1f} h after the scan's start, which cannot be right: "
        f"correct it, or give the day in {_DATE_TIME}"
    )


def _since_midnight(when: datetime) -> timedelta:
    return when - datetime.combine(when, datetime.min.time())


def _on_the_same_clock(injected: datetime, local: timedelta, offset: timedelta) -> datetime:
    """The time of day is on the scanner's clock, so it tells the zone that the header does not."""
    zone_s = (local - _since_midnight(injected) + offset).total_seconds()
    zone_s = (zone_s + _DAY_S / 2) % _DAY_S - _DAY_S / 2
    is_zone = abs(zone_s - 900 * round(zone_s / 900)) < 1
    return injected + timedelta(seconds=zone_s) - offset if is_zone else injected
