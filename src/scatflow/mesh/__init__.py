"""From catalogues to density fields."""
