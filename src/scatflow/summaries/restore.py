"""From a stored recipe back to its summarizer."""

from typing import Any

from scatflow.core.errors import require, require_choice
from scatflow.core.table import Recipe


def restore_summarizer(recipe: Recipe, device: str = "auto", randoms: Any = None) -> Any:
    require_choice("the kind of a stored summary", recipe.kind, ("catalog", "map"))
    if recipe.kind == "catalog":
        from scatflow.summaries.catalogs.summarizer import CatalogSummarizer

        return CatalogSummarizer.from_recipe(recipe, device, randoms)
    from scatflow.summaries.maps.summarizer import MapSummarizer

    require(randoms is None, "this model is for maps, which take no randoms")
    return MapSummarizer.from_recipe(recipe, device)
