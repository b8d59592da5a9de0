# Built-in galaxy mocks in a periodic box.
_type_: GalaxiesConfig
