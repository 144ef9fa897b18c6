"""Tables as LaTeX, which needs only the package booktabs."""

from collections.abc import Iterator, Mapping

from pytest_cvgl.reports.paper.table import DIFFERS, Cell, PaperTable

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # these can continue a command
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "±": r"$\pm$",
    DIFFERS: r"$^\dagger$",
}
_LATIN = set(map(chr, [*range(0x20, 0x7F), *range(0xC0, 0x100)])) - set("ÐðÞþ")


def escaped(text: str) -> str:
    return "".join(map(_escaped_character, " ".join(text.split())))


def _escaped_character(character: str) -> str:
    if character in _ESCAPES or character in _LATIN:
        return _ESCAPES.get(character, character)
    code = f"{{[U+{ord(character):04X}]}}"
    # pdfLaTeX stops at a character that it has no font for, but LuaLaTeX and XeLaTeX do not.
    return (
        rf"\ifdefined\Umathcode {character}\else{code}\fi{{}}" if character.isprintable() else code
    )


def tabular(table: PaperTable, title: str = "") -> str:
    """`title` goes above the headings, for a file that holds several tables."""
    lines = [f"% {escaped(table.note)}", rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}"]
    if title:
        lines.append(rf"\multicolumn{{{1 + len(table.columns)}}}{{l}}{{{escaped(title)}}} \\")
    lines += [r"\toprule", *_headings(table), r"\midrule"]
    for number, row in enumerate(table.rows):
        if number and row.is_published and not table.rows[number - 1].is_published:
            lines.append(r"\midrule")
        lines.append(" & ".join([escaped(row.name), *map(_cell, table.cells(row))]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def document(tables: Mapping[str, str], figures: Mapping[str, str]) -> str:
    """A document that shows every table and figure. Both map a file's name to its caption."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,landscape,margin=15mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}",
        r"\begin{document}",
    ]
    bodies = [("table", rf"\fitted{{\input{{{name}}}}}", text) for name, text in tables.items()]
    bodies += [("figure", rf"\includegraphics{{{name}}}", text) for name, text in figures.items()]
    for number, (kind, body, caption) in enumerate(bodies, 1):
        lines.append(
            rf"\begin{{{kind}}}[ht]\centering {body}\caption{{{escaped(caption)}}}\end{{{kind}}}"
        )
        lines += [r"\clearpage"] if number % 8 == 0 else []  # LaTeX holds only so many floats
    return "\n".join([*lines, r"\end{document}", ""])


def _headings(table: PaperTable) -> Iterator[str]:
    *groups, names = table.heading_rows()
    for level in groups:
        cells, rules, start = [""], "", 2
        for text, span in level:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{escaped(text)}}}")
            rules += rf"\cmidrule(lr){{{start}-{start + span - 1}}}" if text else ""
            start += span
        yield " & ".join(cells) + rf" \\ {rules}"
    yield " & ".join(map(escaped, [table.corner or "Model", *(text for text, _ in names)])) + r" \\"


def _cell(cell: Cell) -> str:
    text = escaped(cell.text).replace("-", "$-$") or "--"
    return (rf"\textbf{{{text}}}" if cell.is_best else text) + escaped(
        DIFFERS if cell.differs else ""
    )
