# Built-in convergence maps.
_type_: LensingConfig
