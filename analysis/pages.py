"""Fill a page's template. It is light to import, unlike the figures."""

from importlib.resources import files
from typing import Any

import jinja2

from evrig.analysis.wording import shown


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("evrig.resources") / "templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["shown"] = shown
    return environment.get_template(template).render(**values)
