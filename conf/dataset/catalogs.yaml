# Your own galaxy catalogues.
_type_: CatalogsConfig
