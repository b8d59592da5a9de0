"""The figures as PNG files, and one HTML page that holds everything."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from scatflow.core.files import write_text, written_aside
from scatflow.report.figures import (
    calibration,
    detection,
    fitting,
    prediction,
    robustness,
    summaries,
)
from scatflow.report.figures.style import DPI, Plate, house_style
from scatflow.report.sections.order import sections

PAGE, FIGURES = "report.html", "figures"
PIXELS_PER_INCH = 100  # on the page
PLATES = {
    "prediction": prediction.prediction_plates,
    "comparison": prediction.comparison_plates,
    "coefficients": summaries.coefficient_plates,
    "wavelets": summaries.wavelet_plates,
    "training": fitting.training_plates,
    "ensemble": fitting.ensemble_plates,
    "sbc": calibration.sbc_plates,
    "mock_challenge": robustness.challenge_plates,
    "scan": robustness.scan_plates,
    "mitigation": robustness.mitigation_plates,
    "ood": detection.ood_plates,
}


def write_page(report: dict[str, Any], folder: Path) -> None:
    shown = sections(report)
    with house_style():
        images = {
            section.key: [_save(plate, folder) for plate in PLATES[section.key](report)]
            for section in shown
            if section.key in PLATES
        }
    source = files("scatflow.report").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = template.render(
        command=report["command"],
        task=report.get("task"),
        run=folder.resolve().name,
        notes=report.get("notes", []),
        sections=shown,
        images=images,
    )
    write_text(folder / PAGE, page)


def _save(plate: Plate, folder: Path) -> dict[str, Any]:
    png, file = io.BytesIO(), f"{FIGURES}/{plate.name}.png"
    plate.figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    with written_aside(folder / file) as aside:
        aside.write_bytes(png.getvalue())
    return {
        "file": file,
        "caption": plate.caption,
        "width": round(PIXELS_PER_INCH * plate.figure.get_figwidth()),
        "png": base64.b64encode(png.getvalue()).decode(),
    }
