import base64
import io

import jinja2
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from hbgp.reporting.page import embed, render


def test_an_embedded_figure_decodes_to_its_pixels():
    scheme, data = embed(Figure(figsize=(1, 1), facecolor="red")).split(",")
    assert scheme == "data:image/png;base64"
    assert np.all(imread(io.BytesIO(base64.b64decode(data))) == [1, 0, 0, 1])


def test_a_value_that_a_template_lacks_is_an_error_not_a_blank():
    with pytest.raises(jinja2.UndefinedError):
        render("fit.html")
