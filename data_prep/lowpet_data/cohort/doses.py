"""Measured fractions that are all but equal, as one dose."""

from dataclasses import replace

from lowpet_data.cohort.scans import Cohort, Scan

# The widest ratio between two fractions of one dose.
_SAME_DOSE = 1.04


def with_doses_merged(cohort: Cohort) -> Cohort:
    """Fractions such as 0.1999 and 0.2001 become the roundest number among them, here 0.2.

    A realisation whose number is then taken gets the next free one.
    """
    groups: list[list[float]] = []
    for fraction in sorted({pair.low.fraction for pair in cohort.pairs()}):
        if groups and fraction <= _SAME_DOSE * groups[-1][0]:
            groups[-1].append(fraction)
        else:
            groups.append([fraction])
    doses = {fraction: _roundest(group) for group in groups for fraction in group}
    scans: dict[tuple[str, float, int], Scan] = {}
    for scan in cohort.scans:
        dose, number = doses.get(scan.fraction, scan.fraction), scan.realization
        while (scan.subject, dose, number) in scans:
            number += 1
        scans[scan.subject, dose, number] = replace(scan, fraction=dose, realization=number)
    return replace(cohort, scans=tuple(scans.values()))


def _roundest(group: list[float]) -> float:
    if len(group) == 1:
        return group[0]
    middle = (group[0] + group[-1]) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(each for each in rounded if 0.995 * group[0] <= each < min(1.005 * group[-1], 1))
