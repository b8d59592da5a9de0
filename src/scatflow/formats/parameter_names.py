"""The parameters that scatflow knows by name, and their LaTeX."""

import re

COSMOLOGY = {
    "Omega_m": r"\Omega_\mathrm{m}",
    "Omega_b": r"\Omega_\mathrm{b}",
    "h": "h",
    "n_s": r"n_\mathrm{s}",
    "sigma_8": r"\sigma_8",
    "S_8": "S_8",
    "M_nu": r"M_\nu",
    "w_0": "w_0",
}
LATEX = COSMOLOGY | {
    "T_AGN": r"T_\mathrm{AGN}",
    "f_0": "f_0",
    "delta_z": r"\Delta z",
    "logM_min": r"\log M_\mathrm{min}",
    "sigma_logM": r"\sigma_{\log M}",
    "logM_0": r"\log M_0",
    "logM_1": r"\log M_1",
    "alpha": r"\alpha",
    "A_bias": r"A_\mathrm{bias}",
    "eta_conc": r"\eta_\mathrm{conc}",
    "eta_cen": r"\eta_\mathrm{cen}",
    "eta_sat": r"\eta_\mathrm{sat}",
}


def comparable(name: str) -> str:
    """What spellings of one name share: CosmoMC's `omegam` is our `Omega_m`."""
    return re.sub(r"[\s_]", "", name).casefold()


def is_cosmological(name: str) -> bool:
    return latex(name) in COSMOLOGY.values()


def latex(name: str) -> str | None:
    # One letter has only its case to tell it from another parameter.
    return LATEX.get(name) if len(name) == 1 else _BY_SPELLING.get(comparable(name))


_BY_SPELLING = {comparable(name): symbol for name, symbol in LATEX.items()}
