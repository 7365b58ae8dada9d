"""Folds with colabfold_batch, always from an A3M, so that it never asks a server for one.

Arguments: the device, the folder of AlphaFold's parameters, and any further options.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from string import ascii_uppercase

import folding

RESULTS = Path("/tmp/results")
# Without these it would download the parameters.
MARKERS = ["download_finished.txt", "download_complexes_multimer_v3_finished.txt"]


def link_parameters(weights: Path) -> Path:
    folder = Path("/tmp/data/params")
    folder.mkdir(parents=True)
    for file in weights.rglob("params_model_*.npz"):
        (folder / file.name).symlink_to(file)
    for marker in MARKERS:
        (folder / marker).touch()
    return folder.parent


def as_a3m(msas: folding.Msas, copies: Counter[str]) -> str:
    """ColabFold's own form: the lengths and counts, the paired rows, then each chain's alone."""
    sequences = list(msas)
    rows = [sequences, *folding.paired_rows(msas)] if len(sequences) > 1 else []
    for own, found in msas.items():
        rows += (
            [row.residues if other == own else "-" * len(other) for other in sequences]
            for row in found
        )
    lengths = ",".join(str(len(sequence)) for sequence in sequences)
    counts = ",".join(str(copies[sequence]) for sequence in sequences)
    return f"#{lengths}\t{counts}\n" + "".join(
        f">{number}\n{''.join(row)}\n" for number, row in enumerate(rows, 101)
    )


def template_options(given: folding.Arguments) -> list[str]:
    if "templates" not in given:
        return []
    folder = Path("/tmp/templates")
    folder.mkdir()
    # It takes only names that look like PDB ids, and writes beside them.
    for number, chain in enumerate(sorted(Path("/in/templates").glob("*.pdb"))):
        shutil.copyfile(chain, folder / f"t{number:03}.pdb")
    return ["--templates", f"--custom-template-path={folder}"]


def without_unknown(scores: str, residues: str) -> str:
    """The model gives an unknown residue no atoms, so it gets no scores either."""
    kept = [place for place, letter in enumerate(residues) if letter != "X"]
    values = json.loads(scores)
    values["plddt"] = [values["plddt"][place] for place in kept]
    values["pae"] = [[values["pae"][row][column] for column in kept] for row in kept]
    return json.dumps(values, separators=(",", ":"))


def keep_results(given: folding.Arguments, residues: str) -> None:
    for rank, model in enumerate(sorted(RESULTS.glob("job_unrelaxed_rank_*.pdb")), 1):
        folding.model_file(given, rank, "pdb").write_text(
            folding.pdb_title("AlphaFold2") + model.read_text()
        )
        scores = model.with_name(model.name.replace("unrelaxed", "scores")).with_suffix(".json")
        Path(f"scores_{rank}.json").write_text(without_unknown(scores.read_text(), residues))


def main() -> None:
    device, weights, *options = sys.argv[1:]
    given = folding.arguments()
    chains = folding.chains_of(given)
    msas = folding.read_msas(given, chains)
    copies = Counter(chain.sequence for chain in chains)
    # It puts the copies of a chain side by side, and letters them in that order.
    lettered = zip(ascii_uppercase, copies.elements(), strict=False)
    folding.report_msas(
        given, [folding.Chain(letter, sequence, "") for letter, sequence in lettered], msas
    )
    Path("/tmp/job.a3m").write_text(as_a3m(msas, copies))

    options += [f"--data={link_parameters(Path(weights))}", *template_options(given)]
    # Unified memory would spill into the job's capped memory, and end as the wrong failure.
    command = [
        "colabfold_batch",
        "--disable-unified-memory",
        *options,
        "/tmp/job.a3m",
        str(RESULTS),
    ]
    print(*command)
    environment = {**os.environ, "JAX_PLATFORMS": device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    status = subprocess.call(command, env=environment)
    keep_results(given, "".join(copies.elements()))
    sys.exit(status)


main()
