from pytest_cvgl.evaluation import plan
from pytest_cvgl.options import Options


def make_plan(dataset, subsets=None, **options):
    return plan.make_plan(dataset, Options(subsets=subsets, **options))
