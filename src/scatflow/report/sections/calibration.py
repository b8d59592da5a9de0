"""Accuracy and calibration of a posterior on held-out simulations."""

from typing import Any

from scatflow.core.errors import first_few
from scatflow.diagnostics.calibration import FALSE_ALARM, FEWEST_GROUPS
from scatflow.report.layout import (
    MISSING,
    Section,
    Table,
    counted,
    is_number,
    number,
    probability,
    with_error,
)

JOINT = "all together (TARP)"
FAULTS = {
    "overconfident": "The error bars are too small for",
    "underconfident": "The error bars are larger than they need be for",
    "biased": "The posterior is biased for",
}
GUIDE = (
    "Error / prior is the root mean square error of the posterior mean over the prior's standard "
    "deviation: 1 means that nothing was learnt. A calibrated posterior holds the truth in its 68% "
    "interval 68% of the time. The p-value tests whether the ranks of the truth are uniform, and "
    f"below {FALSE_ALARM} the verdict names the fault. Errors count simulations, not rows."
)


def sbc_section(sbc: dict[str, Any]) -> Section:
    entries = [*sbc["parameters"].items(), (JOINT, sbc["joint"])]
    rows = [
        [
            name,
            number(entry.get("error_over_prior")),
            _coverage(entry, "68"),
            _coverage(entry, "95"),
            probability(entry["p_value"]),
            entry["verdict"],
        ]
        for name, entry in entries
    ]
    header = ["parameter", "error / prior", "in 68%", "in 95%", "p-value", "verdict"]
    gain = f", a gain of {number(sbc['gain'])} over the prior" if is_number(sbc["gain"]) else ""
    findings = [
        f"Log probability of the truth {with_error(sbc['log_prob'], sbc['log_prob_error'])}{gain}, "
        f"on {counted(sbc['rows'], 'row')} from {counted(sbc['simulations'], 'simulation')}."
    ]
    if "inference_score" in sbc:
        findings.append(f"The lensing challenge's score is {number(sbc['inference_score'])}.")
    if sbc["joint"]["verdict"] == "undecided":
        findings.append(f"A verdict needs at least {FEWEST_GROUPS} held-out simulations.")
    warnings = [
        f"{sentence} {first_few(names)}."
        for verdict, sentence in FAULTS.items()
        if (names := [name for name, entry in entries if entry["verdict"] == verdict])
    ]
    return Section("sbc", "Calibration", [Table(header, rows)], findings, warnings, GUIDE)


def _coverage(entry: dict[str, Any], level: str) -> str:
    share, error = entry[f"coverage_{level}"], entry[f"coverage_{level}_error"]
    if not is_number(share):
        return MISSING
    return with_error(100 * share, 100 * error if is_number(error) else None, ".0f") + "%"
