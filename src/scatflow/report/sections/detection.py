"""How well a detector tells outliers from held-out inliers."""

from typing import Any

from scatflow.report.layout import Section, Table, counted, number, percent, probability

GUIDE = (
    "The partial AUC is the mean share of outliers found at false-alarm rates from 0.1% to 5%. "
    "Flagged is the share with p < 0.05, which should be about 5% of inliers. The normalised RMSE "
    "is the error of the detector's own parameter estimate over the prior's standard deviation."
)


def ood_section(ood: dict[str, Any]) -> Section:
    tables = []
    findings = [
        f"Of {counted(ood['rows'], 'inlier')} from {counted(ood['simulations'], 'simulation')}, "
        f"{number(ood['false_alarms'], '.1%')} are flagged at p < 0.05. The smallest p-value that "
        f"the model can resolve is {probability(ood['smallest_p_value'])}."
    ]
    if errors := ood.get("normalised_rmse"):
        rows = [[name, number(error)] for name, error in errors.items()]
        tables.append(Table(["parameter", "normalised RMSE"], rows))
    if outliers := ood["outliers"]:
        rows = [
            [
                name,
                f"{case['rows']:,}",
                number(case["partial_auc"], ".3f"),
                " to ".join(number(end, ".3f") for end in case["interval"]),
                percent(case["flagged"]),
            ]
            for name, case in outliers.items()
        ]
        tables.append(Table(["outliers", "rows", "partial AUC", "95% interval", "flagged"], rows))
        mean = "mean " if len(outliers) > 1 else ""
        findings.append(
            f"The {mean}partial AUC is {number(ood['partial_auc'], '.3f')}. "
            f"Chance gives {number(ood['chance'], '.3f')}."
        )
    return Section("ood", "Out-of-distribution detection", tables, findings, guide=GUIDE)
