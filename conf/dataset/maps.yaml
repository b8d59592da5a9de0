# Your own maps.
_type_: MapsConfig
