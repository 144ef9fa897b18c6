__version__ = "0.1.0"
from pytest_cvgl.corruptions import corrupt
from pytest_cvgl.errors import *
