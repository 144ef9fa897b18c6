"""The tables of the two papers, filled with the runs that a report compares."""
