"""A config's switches, as MONAI's runner hands them over."""

from lowpet_data.errors import InputError
from lowpet_data.text.numbers import parse_truth


def is_on(switch: object) -> bool:
    """The runner passes `--overwrite false` on as text, which Python would take for true."""
    try:
        return parse_truth(switch) if isinstance(switch, str) else bool(switch)
    except ValueError as error:
        raise InputError(str(error)) from None
