"""What a model was fitted to, and how: data, training and ensembles."""

from typing import Any

from scatflow.report.layout import MISSING, Section, Table, counted, number, with_error

LEADERS_ON_PAGE = 20
LEADERS_IN_TERMINAL = 10
HELD_OUT = {
    "test": "Diagnostics use the test rows.",
    "validation": "Diagnostics use the validation rows, which also chose when to stop.",
    "table": "Diagnostics use the table that was given.",
}


def data_section(data: dict[str, Any]) -> Section:
    width = f" of {counted(data['columns'], 'column')}" if "columns" in data else ""
    size = (
        f"{counted(data['rows'], 'row')}{width}, from {counted(data['simulations'], 'simulation')}."
    )
    if data.get("computed_rows") is not None:
        size += f" Summaries computed in this run: {data['computed_rows']:,}."
    findings = [size]
    if split := data.get("split"):
        parts = [f"{name} {p['rows']:,} ({p['simulations']:,})" for name, p in split.items()]
        findings.append(f"Rows (simulations): {', '.join(parts)}.")
    if data.get("held_out"):
        findings.append(HELD_OUT[data["held_out"]])
    return Section("data", "Data", findings=findings)


def training_section(training: dict[str, Any]) -> Section:
    finding = (
        f"Validation score {number(training['score'], '.3f')}, after "
        f"{counted(training['epochs'], 'epoch')} in {number(training['seconds'], '.1f')} s."
    )
    return Section("training", "Training", findings=[finding])


def ensemble_section(ensemble: dict[str, Any]) -> Section:
    board = ensemble["leaderboard"]
    keys = setting_keys(board)
    rows = [
        [
            str(entry["rank"]),
            number(entry["score"], ".3f"),
            number(entry["weight"], ".3f") if entry["weight"] else MISSING,
            *(setting_text(entry["settings"].get(key)) for key in keys),
            str(entry["run"]),
        ]
        for entry in board[:LEADERS_ON_PAGE]
    ]
    tables = [
        Table(["rank", "score", "weight", *short_keys(keys), "run"], rows, LEADERS_IN_TERMINAL)
    ]
    members = sum(entry["weight"] > 0 for entry in board)
    findings = [
        f"The ensemble mixes {members} of {counted(ensemble['candidates'], 'finished run')}, "
        f"with {ensemble['weights']} weights. leaderboard.csv lists them all."
    ]
    if comparison := ensemble.get("comparison"):
        rows = [
            [name, with_error(entry["log_prob"], entry["log_prob_error"]), number(entry["gain"])]
            for name, entry in comparison.items()
        ]
        tables.append(Table(["model", "log probability", "gain"], rows))
        findings.append(f"The three choices are compared on the {ensemble['compared_on']} rows.")
    guide = "Runs are ranked by their validation score. Higher is better."
    return Section("ensemble", "Ensemble", tables, findings, guide=guide)


def setting_keys(board: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for entry in board for key in entry["settings"]))


def short_keys(keys: list[str]) -> list[str]:
    """Drop the section from each dotted key where that leaves it unique."""
    tails = [key.rpartition(".")[2] for key in keys]
    return [
        tail if tails.count(tail) == 1 and tail != "kind" else key
        for key, tail in zip(keys, tails, strict=True)
    ]


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return number(value, ".3g")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(setting_text, value))}]"
    return "unset" if value is None else str(value)
