"""Simulation studies: how often do a method's credible sets hold a known truth?"""

from hbgp.studies.result import StudyResult
from hbgp.studies.runner import run
from hbgp.studies.spec import Spec, read_spec
from hbgp.studies.truths import TRUTHS, Curve

__all__ = ["TRUTHS", "Curve", "Spec", "StudyResult", "read_spec", "run"]
