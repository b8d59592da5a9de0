"""The wavelets, and one observation's coefficients."""

from typing import Any

from scatflow.report.layout import Section, counted


def wavelets_section(wavelets: dict[str, dict[str, float]]) -> Section:
    findings = [
        f"{statistic}: {', '.join(f'{key}={value:.3g}' for key, value in settings.items())}."
        for statistic, settings in wavelets.items()
    ]
    return Section("wavelets", "Wavelets", findings=findings)


def coefficients_section(coefficients: dict[str, Any]) -> Section:
    count = counted(coefficients["columns"], "coefficient")
    finding = f"{coefficients['name']} has {count}, listed in coefficients.csv."
    return Section("coefficients", "Coefficients", findings=[finding])
