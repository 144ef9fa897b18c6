"""What a reader must know before quoting a run's scores."""

from pytest_cvgl.results.table import Results


def caveats(results: Results) -> list[str]:
    about, notes = results.provenance, []
    if about["synthetic"]:
        notes.append("Synthetic data: these scores say nothing about real photographs.")
    if about["partial"]:
        notes.append(f"Partial: {about['skipped_files']:,} missing files were skipped.")
    if about["official_queries"] not in (None, about["dataset_queries"]):
        notes.append(
            f"This copy has {about['dataset_queries']:,} queries; the official split has "
            f"{about['official_queries']:,}."
        )
    if about["corruptions"] != "generated":
        notes.append("The corrupted images were read from files.")
    scored = {subset.corruption for _, subset in results.outcomes}
    if about["frost"] == "procedural" and scored & {"frost", "mixed"}:
        notes.append("Frost is procedural, so its scores only approximate the published set's.")
    return notes
