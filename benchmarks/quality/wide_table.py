"""The default against the SimBIG paper's MAF, on a WST table of the paper's shape."""

from runs import arguments, scatflow

MOCKS = ["dataset=galaxies", "dataset.simulations=300", "dataset.draws=10"]
SUMMARY = ["summary.J=4", "summary.Q=2"]
RECIPES = {"default": [], "paper": ["experiment=simbig", "split.test=0.1"]}
SCORING = ["diagnostics.figures=false", "diagnostics.draws=500"]

if __name__ == "__main__":
    given = arguments(__doc__, list(RECIPES), data=False)
    table = scatflow(given.out / "table", "summarize", *MOCKS, *SUMMARY).folder
    for name in given.only:
        words = ["train", *RECIPES[name], "dataset=table", f"dataset.x={table}", *SCORING]
        run = scatflow(given.out / name, *words)
        data, sbc = run.report["data"], run.report["sbc"]
        print(
            f"{name}: gain {sbc['gain']:.2f} ± {sbc['log_prob_error']:.2f} on {sbc['rows']} test "
            f"rows of {data['rows']} × {data['columns']}, in {run.cpu_seconds:.0f} CPU seconds"
        )
