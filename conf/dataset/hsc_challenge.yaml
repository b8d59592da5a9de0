# The files of the FAIR Universe weak-lensing challenge.
_type_: HscChallengeConfig
