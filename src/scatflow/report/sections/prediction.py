"""Constraints from observations, and whether to trust them."""

from typing import Any

from scatflow.core.errors import first_few
from scatflow.diagnostics.verdicts import FLAGGED, SIGNIFICANCE
from scatflow.report.layout import (
    MISSING,
    Section,
    Table,
    counted,
    is_number,
    number,
    probability,
    to_precision,
)

GUIDE = (
    "The p-value is the chance that a held-out training simulation scores at least as high. Below "
    f"{SIGNIFICANCE} the observation is out of distribution. A higher one means that no test found "
    "a difference, not that there is none. Disagreement is the scatter of the member flows' means "
    "in posterior widths, and its p-value is against held-out simulations too."
)
Entry = dict[str, Any]


def prediction_section(prediction: Entry) -> Section:
    entries, smallest = prediction["observations"], prediction["smallest_p_value"]
    labels = [entry["name"] for entry in entries]
    tables = [_verdicts("observation", labels, entries)]
    if prediction["draws"]:
        tables.append(_constraints("observation", labels, entries))
    if prediction["rows"] == 1:
        warnings = _warnings(entries[0], smallest)
        findings = [] if warnings else ["No test finds it unlike the training simulations."]
    else:
        findings, warnings = _of_many(prediction)
        faults = [[e["name"], _cause(e)] for e in entries if e["verdict"] == FLAGGED and _cause(e)]
        tables += [Table(["observation", "what is off"], faults)] if faults else []
    findings += [
        f"The smallest p-value that the model can resolve is {probability(smallest)}.",
        _files(prediction),
    ]
    return Section("prediction", "Prediction", tables, findings, warnings, GUIDE)


def comparison_section(comparison: Entry) -> Section:
    entries = comparison["analyses"]
    own = [entry for entry in entries if "verdict" in entry]
    tables = [
        _verdicts("analysis", [entry["label"] for entry in own], own),
        _constraints("analysis", [entry["label"] for entry in entries], entries),
    ]
    warnings = [
        f"{entry['label']}: {text}"
        for entry in own
        for text in _warnings(entry, entry["smallest_p_value"])
    ]
    smallest = [f"{probability(e['smallest_p_value'])} for {e['label']}" for e in own]
    findings = [
        f"The smallest p-value that can be resolved is {', '.join(smallest)}.",
        "Files: constraints.csv, and each model's draws as posterior-N.txt and .npy, from N = 0.",
    ]
    return Section("comparison", "Comparison", tables, findings, warnings, GUIDE)


def _verdicts(heading: str, labels: list[str], entries: list[Entry]) -> Table:
    header = [heading, "score", "p-value", "verdict"]
    rows = [
        [label, number(entry["score"]), probability(entry["p_value"]), entry["verdict"]]
        for label, entry in zip(labels, entries, strict=True)
    ]
    if any("disagreement" in entry for entry in entries):
        header += ["disagreement", "its p-value"]
        for row, entry in zip(rows, entries, strict=True):
            row += [
                number(entry.get("disagreement")),
                probability(entry.get("disagreement_p_value")),
            ]
    return Table(header, rows)


def _constraints(heading: str, labels: list[str], entries: list[Entry]) -> Table:
    """By parameter, so that the analyses of one stand together."""
    names = dict.fromkeys(name for entry in entries for name in entry["parameters"])
    rows = [
        [name, label, *_estimates(entry["parameters"][name])]
        for name in names
        for label, entry in zip(labels, entries, strict=True)
        if name in entry["parameters"]
    ]
    table = [["parameter", heading, "mean ± σ", "median and 68% interval"], *rows]
    if len(entries) == 1:
        table = [[name, *rest] for name, _, *rest in table]
    return Table(table[0], table[1:], terminal_rows=42)


def _estimates(values: Entry) -> list[str]:
    if not all(map(is_number, values.values())):
        return [MISSING, MISSING]
    centre, spread = values["median"], values["std"]
    above, below = values["high_68"] - centre, centre - values["low_68"]
    mean, std, median, up, down = to_precision(
        [values["mean"], spread, centre, above, below], spread
    )
    return [f"{mean} ± {std}", f"{median} +{up} -{down}"]


def _warnings(entry: Entry, smallest: float) -> list[str]:
    name = entry["name"]
    if entry["verdict"] == FLAGGED:
        relation = "≤" if entry["p_value"] <= smallest else "="
        advice = " Do not trust its posterior." if "parameters" in entry else ""
        cause = f" Most off: {_cause(entry)}." if _cause(entry) else ""
        p_value = f"p {relation} {probability(entry['p_value'])}"
        return [f"{name} is unlike the training simulations ({p_value}).{advice}{cause}"]
    warnings = _unresolved(smallest)
    if entry.get("disagreement_p_value", 1) < SIGNIFICANCE:
        warnings.append(
            f"The flows disagree about {name}, by {number(entry['disagreement'])} posterior "
            "widths, which is more than about held-out simulations "
            f"(p = {probability(entry['disagreement_p_value'])}). Treat its posterior with caution."
        )
    return warnings


def _of_many(prediction: Entry) -> tuple[list[str], list[str]]:
    """The findings and the warnings."""
    rows, shown, smallest = (
        prediction["rows"],
        prediction["observations"],
        prediction["smallest_p_value"],
    )
    findings, warnings = [], _unresolved(smallest)
    chance = f"chance alone would give about {max(SIGNIFICANCE, smallest):.0%}"
    if flagged := prediction["flagged"]:
        advice = " Do not trust their posteriors." if prediction["draws"] else ""
        warnings.append(
            f"Out of distribution: {flagged:,} of {rows:,} observations, marked in scores.csv; "
            f"{chance}.{advice}"
        )
    elif not warnings:
        findings.append(f"No test finds any of the {rows:,} unlike the training simulations.")
    if disputed := prediction["disputed"]:
        findings.append(f"The flows disagree about {disputed:,} of them; {chance}.")
    if rows > len(shown):
        chains = ", and only they have chains" if prediction["draws"] else ""
        findings.append(f"Only the first and the most anomalous are shown{chains}.")
    if prediction["bulk_draws"] not in (None, prediction["draws"]):
        findings.append(f"The others' constraints rest on {prediction['bulk_draws']:,} draws each.")
    return findings, warnings


def _unresolved(smallest: float) -> list[str]:
    warning = (
        f"The model was calibrated on only {counted(round(1 / smallest) - 1, 'independent row')}, "
        "too few to tell whether an observation is like its simulations."
    )
    return [warning] if smallest >= SIGNIFICANCE else []


def _cause(entry: Entry) -> str:
    if (explanation := entry["explanation"]) is None:
        return ""
    if changed := explanation["changed_constants"]:
        return f"{first_few(changed, 3)}, constant in the simulations"
    name, residual = next(iter(explanation["worst_coefficients"].items()))
    return f"{explanation['worst_band']}, and the coefficient {name} ({number(residual, '+.1f')}σ)"


def _files(prediction: Entry) -> str:
    files = ["scores.csv"]
    if prediction["draws"] is not None:
        root = "posterior" if prediction["rows"] == 1 else "posterior-N"
        draws = counted(prediction["draws"], "draw")
        files += ["constraints.csv", f"{root}.txt ({draws}, for GetDist)", f"{root}.npy"]
    return f"Files: {', '.join(files + ['submission.zip'] * prediction['submission'])}."
