# Summaries that were computed elsewhere.
_type_: TableConfig
