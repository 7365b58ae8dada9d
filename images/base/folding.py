"""What the folding runners share: their chains, their MSAs, and the names of their files."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Arguments = dict[str, Any]

# AlphaFold's accuracy drops below about this depth (Jumper et al. 2021, figure 5a).
SHALLOW = 30
FOUND_MSAS = Path("/in/steps/find_msa")


class Chain(NamedTuple):
    id: str
    sequence: str
    role: str
    """`heavy` or `light` in an antibody, and otherwise empty."""


class Row(NamedTuple):
    residues: str
    pair: str
    """Rows of different chains that share this come from one organism. Empty for none."""


Msas = dict[str, list[Row]]
"""By the chain's sequence, which is also its first row."""


def arguments() -> Arguments:
    given: Arguments = json.loads(Path("/in/arguments.json").read_text())
    return given


def records(text: str) -> Iterator[tuple[str, str]]:
    for record in ("\n" + text).split("\n>")[1:]:
        header, _, residues = record.partition("\n")
        yield header, "".join(residues.replace("\0", "").split())


def chains_of(given: Arguments) -> list[Chain]:
    found = records(Path(given["sequence"]).read_text())
    return [
        Chain(header.split()[0], residues, header.partition(" ")[2]) for header, residues in found
    ]


def model_file(given: Arguments, rank: int, ending: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9]+", "_", given.get("jobname", "")).strip("_")[:60]
    return Path(f"{name or 'structure'}_rank{rank}.{ending}")


def pdb_title(model: str) -> str:
    """By this, a reader knows that the file's B-factors are not measured ones."""
    return f"TITLE     {model.upper()} PREDICTION\n"


def read_msas(given: Arguments, chains: list[Chain]) -> Msas:
    msas = {chain.sequence: [Row(chain.sequence, "")] for chain in chains}
    for path in [Path(given["msa"])] if "msa" in given else sorted(FOUND_MSAS.glob("*.a3m")):
        for rows in split_chains(path.read_text()):
            query = rows[0].residues
            # ColabFold repeats a query at the head of each block.
            others = (row for row in rows if row.residues.strip("-") and row.residues != query)
            msas[query].extend(dict.fromkeys(others))
    return msas


def split_chains(text: str) -> list[list[Row]]:
    """Reads one chain's A3M, or ColabFold's of a complex, whose first line has the lengths."""
    first_line = re.match(r"#([\d,]+)\t", text)
    if not first_line or "," not in first_line[1]:
        return [pair_by_organism(text)]
    lengths = [int(length) for length in first_line[1].split(",")]
    pattern = re.compile("".join(f"((?:[a-z]*[A-Z-]){{{length}}})" for length in lengths))
    chains: list[list[Row]] = [[] for _ in lengths]
    for number, (_, residues) in enumerate(records(text)):
        if found := pattern.match(residues):
            is_paired = sum(bool(part.strip("-")) for part in found.groups()) > 1
            for rows, part in zip(chains, found.groups(), strict=True):
                rows.append(Row(part, f"row {number}" if is_paired else ""))
    return chains


def pair_by_organism(text: str) -> list[Row]:
    """Only an organism's best hit is paired, since the others are likely paralogues."""
    rows, seen = [], set()
    for header, residues in records(text):
        found = re.search(r"\b(?:OX|TaxID)=(\d+)", header)
        taxon = found[1] if found and found[1] not in seen else ""
        seen.add(taxon)
        rows.append(Row(residues, taxon))
    return rows


def paired_rows(msas: Msas) -> list[list[str]]:
    """For each organism that several chains have, its row of each chain, or gaps."""
    by_pair = [{row.pair: row.residues for row in rows if row.pair} for rows in msas.values()]
    pairs = dict.fromkeys(pair for rows in by_pair for pair in rows)
    shared = (pair for pair in pairs if sum(pair in rows for rows in by_pair) > 1)
    gaps = ["-" * len(sequence) for sequence in msas]
    return [
        [rows.get(pair, gap) for rows, gap in zip(by_pair, gaps, strict=True)] for pair in shared
    ]


def report_msas(given: Arguments, chains: list[Chain], msas: Msas) -> None:
    depth = {chain.id: len({row.residues for row in msas[chain.sequence]}) for chain in chains}
    source = "your A3M" if "msa" in given else "a local database" if FOUND_MSAS.exists() else "none"
    report: dict[str, Any] = {"source": source, "depth": depth}
    if len(msas) > 1:
        report["paired_rows"] = len(paired_rows(msas))
    shallow = ", ".join(chain for chain, rows in depth.items() if rows < SHALLOW)
    if source == "none":
        report["note"] = (
            "There was no MSA. That suits a designed protein, but this model folds most natural "
            "ones badly without one, so low confidence here is no sign of disorder."
        )
    elif shallow:
        report["note"] = (
            f"The MSA is shallow for chain {shallow} (under {SHALLOW} sequences), "
            "so low confidence there may mean too few homologues, and not disorder."
        )
    Path("msa.json").write_text(json.dumps(report))


def report_no_msa() -> None:
    Path("msa.json").write_text(json.dumps({"source": "none", "note": "This model uses no MSA."}))


def leave() -> None:
    """Ends the program at once. PyTorch takes longer to unload than a small fold does."""
    os._exit(0)
