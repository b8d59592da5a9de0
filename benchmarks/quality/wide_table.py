"""The default against the SimBIG paper's MAF, on a WST table of the paper's shape."""

from runs import arguments, scatflow

MOCKS = ["dataset=galaxies", "dataset.simulations=300", "dataset.draws=10"]
SUMMARY = ["summary.J=4", "summary.Q=2"]
RECIPES = {"default": [], "paper": ["experiment=simbig", "split.test=0.1"]}
SCORING = ["diagnostics.figures=false", "diagnostics.draws=20", "diagnostics.ood=false"]

if __name__ == "__main__":
    given = arguments(__doc__, list(RECIPES), data=False)
    table = scatflow(given.out / "table", "summarize", *MOCKS, *SUMMARY).folder
    for name in given.only:
        words = [
            "train",
            *RECIPES[name],
            "dataset=table",
            f"dataset.x={table}",
            "diagnostics=light",
        ]
        run = scatflow(given.out / name, *words)
        scored = scatflow(given.out / f"{name}_scored", "evaluate", f"model={run.folder}", *SCORING)
        data, sbc = run.report["data"], scored.report["sbc"]
        print(
            f"{name}: gain {sbc['gain']:.2f} ± {sbc['log_prob_error']:.2f} on {sbc['rows']} test "
            f"rows of {data['rows']} × {data['columns']}, in {run.cpu_seconds:.0f} CPU seconds"
        )
