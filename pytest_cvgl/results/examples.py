"""`Example`: the pictures of one query in one subset, as a report shows them."""

from typing import NamedTuple


class Example(NamedTuple):
    task: str
    subset: str
    position: int  # of the query, in the order of scoring
    pictures: dict[str, bytes]  # JPEG files by their labels: first the query's, and then tiles


QUERY_LABEL = "Query"  # how the label of a query's picture starts
