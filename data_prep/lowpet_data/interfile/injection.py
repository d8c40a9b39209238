"""The injection and the dates, which Siemens writes alike in list-mode and image headers."""

import re
from datetime import datetime, timedelta

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.units import BECQUERELS, KILOGRAMS, SECONDS
from lowpet_data.volume import Injection

STUDY, INJECTED = "%study", "%tracer injection"
_ACTIVITY = "tracer activity at time of injection"
_ISOTOPE, _TRACER = "isotope name", "radiopharmaceutical"
_HALF_LIFE = "isotope gamma halflife (sec)"
_WEIGHT = "patient weight (kg)"
_DATE, _TIME = "{} date (yyyy:mm:dd)", "{} time (hh:mm:ss GMT+00:00)"


def read_injection(keys: Keys) -> Injection:
    """Its delay runs to the start of the study."""
    started, injected = read_moment(keys, STUDY), read_moment(keys, INJECTED)
    named = keys.first_of(_ISOTOPE, "radionuclide name [1]", "isotope name [1]", "dose type")
    isotope = isotope_name(keys.text(named, ""))
    half_life_s = (
        keys.amount("isotope gamma halflife", SECONDS)
        or keys.amount("radionuclide halflife", SECONDS)
        or keys.amount("isotope halflife", SECONDS)
        or keys.positive("isotope halflife")
    )
    return Injection(
        activity_bq=keys.amount(_ACTIVITY, BECQUERELS),
        half_life_s=half_life_s or HALF_LIVES_S.get(isotope),
        delay_s=(started - injected).total_seconds() if started and injected else None,
        weight_kg=keys.amount("patient weight", KILOGRAMS),
        isotope=isotope,
        tracer=keys.text(_TRACER, ""),
    )


def injection_keys(injection: Injection) -> dict[str, object]:
    """All but the delay, which needs two dates."""
    return {
        _ISOTOPE: injection.isotope or None,
        _TRACER: injection.tracer or None,
        _HALF_LIFE: injection.half_life_s,
        f"{_ACTIVITY} (Bq)": injection.activity_bq,
        _WEIGHT: injection.weight_kg,
    }


def scaled_activity_keys(keys: Keys, factor: float) -> dict[str, object]:
    """The header's injected activity times `factor`, in whichever units it is given."""
    spelled = (f"{_ACTIVITY} ({unit})" for unit in BECQUERELS)
    return {key: factor * keys.number(key) for key in spelled if keys.positive(key)}


def read_moment(keys: Keys, event: str) -> datetime | None:
    """On the clock of the study's time, whatever zone the event's own key names."""
    date, time = keys.text(_DATE.format(event), ""), keys.text(_TIME.format(event), "")
    if not re.search("[1-9]", date) or not time:  # zeros mean unknown
        return None
    found = re.fullmatch(
        r"([12]\d{3})\D(\d\d?)\D(\d\d?) (\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?", f"{date} {time}"
    )
    try:
        year, month, day, hour, minute, second = found.groups("0") if found else ()
        moment = datetime(int(year), int(month), int(day), int(hour), int(minute))
    except ValueError:
        raise InputError(
            f"{keys.path}: write the {event[1:]} date and time as yyyy:mm:dd and hh:mm:ss, "
            f"not {date[:20]!r} and {time[:20]!r}"
        ) from None
    ahead = keys.zone(_TIME.format(event)) - keys.zone(_TIME.format(STUDY))
    return moment + timedelta(seconds=float(second)) - ahead


def moment_keys(event: str, moment: datetime) -> dict[str, object]:
    nearest_second = moment + timedelta(seconds=0.5)
    return {
        _DATE.format(event): f"{nearest_second:%Y:%m:%d}",
        _TIME.format(event): f"{nearest_second:%H:%M:%S}",
    }
