"""The two things that a model can be scored on."""

RETRIEVAL = "retrieval"  # which tile of the gallery shows this place?
LOCALIZATION = "localization"  # where in this tile is the camera?
TASKS = (RETRIEVAL, LOCALIZATION)
