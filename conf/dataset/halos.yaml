# Galaxy mocks in your own halo catalogues.
_type_: HalosConfig
