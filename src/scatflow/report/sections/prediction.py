"""Constraints from observations, and whether to trust them."""

from typing import Any

from scatflow.core.errors import first_few
from scatflow.diagnostics.verdicts import FLAGGED, SIGNIFICANCE, UNCHECKED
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
    entries, rows = prediction["observations"], prediction["rows"]
    smallest, has_posterior = prediction["smallest_p_value"], prediction["draws"] is not None
    labels = [entry["name"] for entry in entries]
    tables = [_verdicts("observation", labels, entries)]
    if has_posterior:
        tables.append(_constraints("observation", labels, entries))
    findings = [f"The smallest p-value that the model can resolve is {probability(smallest)}."]
    warnings = [text for e in entries for text in _warnings(e["name"], e, smallest)]
    if rows == 1 and not warnings:
        findings.insert(0, "No test finds the observation unlike the training simulations.")
    if rows > 1:
        findings.append(
            f"{prediction['flagged']:,} of {rows:,} observations are out of distribution. "
            f"Chance alone would flag about {max(SIGNIFICANCE, smallest):.0%}."
        )
    if rows > len(entries):
        findings.append(
            f"Only the first and the most anomalous are shown, {len(entries)} in all"
            f"{', and only these have chains' if has_posterior else ''}. The CSV files hold all."
        )
        unseen = prediction["flagged"] - sum(entry["verdict"] == FLAGGED for entry in entries)
        if unseen:
            warnings.append(f"Out of distribution too: {unseen:,} more, marked in scores.csv.")
    if prediction["bulk_draws"] not in (None, prediction["draws"]):
        findings.append(f"The others' constraints rest on {prediction['bulk_draws']:,} draws each.")
    findings.append(_files(prediction))
    return Section(
        "prediction", "Prediction", tables, findings, list(dict.fromkeys(warnings)), GUIDE
    )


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
        for text in _warnings(entry["name"], entry, entry["smallest_p_value"])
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


def _warnings(name: str, entry: Entry, smallest: float) -> list[str]:
    warnings = []
    if entry["verdict"] == FLAGGED:
        relation = "≤" if entry["p_value"] <= smallest else "="
        advice = " Do not trust its posterior." if "parameters" in entry else ""
        warnings.append(
            f"{name} is unlike the training simulations "
            f"(p {relation} {probability(entry['p_value'])}).{advice}{_cause(entry['explanation'])}"
        )
    elif entry["verdict"] == UNCHECKED:
        warnings.append(
            f"The model was calibrated on only {counted(round(1 / smallest) - 1, 'row')}, "
            "too few to tell whether an observation is like its simulations."
        )
    if entry["verdict"] != FLAGGED and entry.get("disagreement_p_value", 1) < SIGNIFICANCE:
        warnings.append(
            f"The flows disagree about {name} more than about held-out simulations "
            f"(p = {probability(entry['disagreement_p_value'])}). Treat its posterior with caution."
        )
    return warnings


def _cause(explanation: Entry | None) -> str:
    if explanation is None:
        return ""
    if changed := explanation["changed_constants"]:
        return f" It differs where no simulation did: {first_few(changed, 3)}."
    name, residual = next(iter(explanation["worst_coefficients"].items()))
    return (
        f" The worst band is {explanation['worst_band']}, and the worst coefficient "
        f"{name} ({number(residual, '+.1f')}σ)."
    )


def _files(prediction: Entry) -> str:
    files = ["scores.csv"]
    if prediction["draws"] is not None:
        root = "posterior" if prediction["rows"] == 1 else "posterior-N"
        draws = counted(prediction["draws"], "draw")
        files += ["constraints.csv", f"{root}.txt ({draws}, for GetDist)", f"{root}.npy"]
    return f"Files: {', '.join(files + ['submission.zip'] * prediction['submission'])}."
