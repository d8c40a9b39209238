"""The page's tables, as text."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from lowpet.metrics import HIGHER_IS_BETTER
from lowpet.report.page import MISSING, Table, number
from lowpet.report.style import display_name, percent
from lowpet.study.findings import BIASES, Findings
from lowpet.study.limits import FAILED, UNPROVEN
from lowpet.study.results import FULL_DOSE, LOW_DOSE

LESION_COUNTS = ["lesions_lost", "lesions_visible"]
DIGITS = {"nrmse": 4, "psnr": 2, "ssim": 4, "ncc": 4}


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def answer(findings: Findings) -> Table:
    columns: dict[str, tuple[str, Callable[[float], str]]] = {
        "Lowest dose": ("lowest_dose", lambda dose: percent(dose) if dose > 0 else "none"),
        "NRMSE": (findings.results.error, lambda error: number(error, ".4f")),
        "Error removed": ("error_removed", lambda share: number(share, ".0%")),
        "Lesion bias": ("lesion_mean_bias", lambda bias: number(bias, "+.1%")),
        "Time, s": ("seconds", lambda seconds: number(seconds, ".2f")),
    }
    ranking = findings.ranking
    columns = {title: column for title, column in columns.items() if column[0] in ranking}
    rows = [
        [display_name(method), *(show(scores[name]) for name, show in columns.values())]
        for method, scores in ranking.iterrows()
    ]
    return Table(["Method", *columns], rows, {(0, column) for column in range(len(rows[0]))})


def limits(findings: Findings, fraction: float) -> Table:
    """Each method's means at a dose, with their 95% half widths, and the limits that it misses."""
    rows = []
    for method in findings.ranking.index:
        own, subjects = findings.summary.loc[fraction, method], findings.by_subject.loc[fraction]
        lost, visible = subjects.loc[method].reindex(columns=LESION_COUNTS).sum()
        rows.append(
            [
                display_name(method),
                _with_margin(own, findings.results.error, ".4f"),
                _with_margin(own, "lesion_mean_bias", "+.1%"),
                f"{round(lost, 1):g} of {visible:g}" if visible else MISSING,
                _with_margin(own, "lesions_invented", ".2f"),
                missed_limits(findings, fraction, method) or "all met",
            ]
        )
    titles = ["NRMSE", "Lesion bias", "Lesions lost", "Invented per scan", "Limits"]
    return Table([f"At {percent(fraction)}", *titles], rows)


def missed_limits(findings: Findings, fraction: float, method: str) -> str:
    table = findings.limits
    own = table[(table["fraction"] == fraction) & (table["method"] == method)]
    names = {each: own["limit"][own["outcome"] == each] for each in (FAILED, UNPROVEN)}
    return "; ".join(f"{each}: {', '.join(found)}" for each, found in names.items() if len(found))


def _with_margin(summary: pd.Series, score: str, spec: str) -> str:
    mean, margin = summary.get(score, math.nan), summary.get(f"{score}_ci95", math.nan)
    return number(mean, spec) + ("" if math.isnan(margin) else f" ±{margin:{spec.lstrip('+')}}")


def scores(findings: Findings, fraction: float, suffix: str) -> Table:
    """Mean and SD over subjects of the four scores whose columns end in `suffix`."""
    summary = findings.summary.xs(fraction).loc[findings.ranking.index]
    rows, bold = [[display_name(method)] for method in summary.index], set()
    for column, (metric, higher) in enumerate(HIGHER_IS_BETTER.items(), start=1):
        means, style = summary[metric + suffix], f".{DIGITS[metric]}f"
        for row, (mean, sd) in enumerate(zip(means, summary[f"{metric}{suffix}_sd"], strict=True)):
            rows[row].append(number(mean, style) + ("" if math.isnan(sd) else f" ±{sd:{style}}"))
            if mean == (means.max() if higher else means.min()):
                bold.add((row, column))
    full_dose = findings.full_dose.loc[fraction].mean()
    if f"psnr{suffix}" in full_dose:
        own = [number(full_dose[name + suffix], f".{digits}f") for name, digits in DIGITS.items()]
        rows.append([display_name(FULL_DOSE), *own])
    return Table(["Method", "NRMSE", "PSNR, dB", "SSIM", "NCC"], rows, bold)


def tests_against(findings: Findings, best: str) -> pd.DataFrame:
    """The tests of the ranking error that involve `best`, as the other method minus it."""
    tests = findings.tests[findings.tests["metric"] == findings.results.error]
    flipped = tests.assign(
        method=tests["versus"],
        versus=tests["method"],
        difference=-tests["difference"],
        ci_low=-tests["ci_high"],
        ci_high=-tests["ci_low"],
    )
    both = pd.concat([tests, flipped])
    return both[both["versus"] == best].sort_values("difference")


def lead(findings: Findings) -> tuple[int, int]:
    """At how many doses the best method beats the second significantly, and how many are tested."""
    best, runner_up = findings.ranking.index[:2]
    tests = tests_against(findings, best)
    tests = tests[tests["method"] == runner_up]
    return sum((tests["p_bonferroni"] < 0.05) & (tests["difference"] > 0)), len(tests)


def tests(findings: Findings, fraction: float) -> Table:
    best = findings.ranking.index[0]
    rows = [
        [
            display_name(test.method),
            number(test.difference, "+.4f"),
            f"{number(test.ci_low, '+.4f')} to {number(test.ci_high, '+.4f')}",
            p_value(test.p_bonferroni),
        ]
        for test in tests_against(findings, best).itertuples()
        if test.fraction == fraction
    ]
    return Table(["Method", f"NRMSE above {display_name(best)}", "95% interval", "p"], rows)


def lesion_biases(findings: Findings, fraction: float) -> Iterator[Table]:
    """A table for each class of size."""
    for (dose, size), table in findings.lesions_by_size.groupby(
        ["fraction", "size"], observed=True
    ):
        if dose == fraction:
            table = table.droplevel(["fraction", "size"]).loc[findings.ranking.index]
            rows = _numbers(table[BIASES], "+.1%").rows
            title = f"{size} (n={table['lesions'].iloc[0]})"
            yield Table([title, "SUVmean", "SUVmax", "SUVpeak"], rows)


def gain_by_bin(findings: Findings, fraction: float) -> Table:
    gains = findings.gain_by_bin
    if fraction not in gains.index.get_level_values("fraction"):
        return Table([], [])
    methods = findings.ranking.index.drop(LOW_DOSE)
    table = gains.xs(fraction).unstack("bin").reindex(methods)
    return _numbers(table.rename(columns=str.capitalize), "+.2f")


def subjects(findings: Findings) -> Table:
    results, methods = findings.results, findings.ranking.index
    errors = findings.by_subject[results.error].groupby(["subject", "method"]).mean()
    rows = [
        [subject, str(index), *(number(errors[subject, method], ".4f") for method in methods)]
        for index, subject in enumerate(results.subjects, start=1)
    ]
    return Table(["Subject", "Number", *map(display_name, methods)], rows)


def _numbers(table: pd.DataFrame, style: str) -> Table:
    rows = [
        [display_name(method), *(number(value, style) for value in values)]
        for method, values in table.iterrows()
    ]
    return Table(["Method", *table.columns], rows)
