"""The HTML page that every report fills in."""

import base64
import io
from typing import TYPE_CHECKING, Any

import jinja2

import hbgp

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hbgp.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template_name: str, **context: Any) -> str:
    """Fill in a template from ``hbgp/reporting/templates``, escaping every value."""
    return _TEMPLATES.get_template(template_name).render(version=hbgp.__version__, **context)


def embed(figure: "Figure") -> str:
    """Return a figure as a PNG data URI, for the ``src`` of an image."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode("ascii")
