"""The injection, dates and position, which every microPET and Inveon header gives alike."""

from datetime import datetime

from lowpet_data.interfile.keys import Keys
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.units import BECQUERELS, KILOGRAMS
from lowpet_data.volume import Injection

CTI_POSITIONS = ("FFP", "HFP", "FFS", "HFS", "FFDR", "HFDR", "FFDL", "HFDL")
_BQ_PER_DOSE_UNIT = {1: BECQUERELS["mci"], 2: BECQUERELS["mbq"]}
_KG_PER_WEIGHT_UNIT = {
    code: KILOGRAMS[unit] for code, unit in enumerate(("g", "oz", "kg", "lb"), 1)
}


def read_position(main: Keys) -> str:
    return dict(enumerate(CTI_POSITIONS, 1)).get(main.integer("subject_orientation", 0), "HFS")


def read_moment(main: Keys, key: str) -> datetime | None:
    try:
        moment = datetime.strptime(main.text(key, ""), "%a %b %d %H:%M:%S %Y")
    except ValueError:
        return None
    # The scanner writes the epoch, in its own time zone, for a time that nobody entered.
    return moment if moment.year > 1970 else None


def read_injection(main: Keys) -> Injection:
    isotope = isotope_name(main.text("isotope", ""))
    scanned, injected = read_moment(main, "scan_time"), read_moment(main, "injection_time")
    bq = main.number("dose", 0) * _BQ_PER_DOSE_UNIT.get(main.integer("dose_units", 0), 0)
    kg_per_unit = _KG_PER_WEIGHT_UNIT.get(main.integer("subject_weight_units", 0), 0)
    return Injection(
        activity_bq=bq or None,
        half_life_s=main.positive("isotope_half_life") or HALF_LIVES_S.get(isotope),
        delay_s=(scanned - injected).total_seconds() if scanned and injected else None,
        weight_kg=main.number("subject_weight", 0) * kg_per_unit or None,
        isotope=isotope,
        tracer=main.text("injected_compound", ""),
    )
