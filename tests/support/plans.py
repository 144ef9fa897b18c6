from pytest_cvgl.evaluation import planning
from pytest_cvgl.options import Options


def make_plan(dataset, subsets=None, **options):
    return planning.make_plan(dataset, Options(subsets=subsets, **options))
