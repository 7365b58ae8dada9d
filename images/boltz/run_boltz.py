"""Folds with `boltz predict`, from local MSAs or none.

Arguments: the device, the folder of Boltz-2's weights, and any further options.
"""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import folding

PREDICTIONS = Path("/tmp/results/boltz_results_job/predictions/job")


def link_cache(weights: Path) -> Path:
    cache = Path("/tmp/cache")
    cache.mkdir()
    for name in ["boltz2_conf.ckpt", "mols"]:
        (cache / name).symlink_to(weights / name)
    # It would download these, and reads neither to predict a structure.
    for name in ["boltz2_aff.ckpt", "mols.tar"]:
        (cache / name).touch()
    return cache


def write_msas(msas: folding.Msas) -> dict[str, str]:
    """Returns each sequence's file. Rows with the same key are paired, and -1 is no key."""
    paired = [list(msas), *folding.paired_rows(msas)]
    files = dict.fromkeys(msas, "empty")
    for index, (sequence, rows) in enumerate(msas.items()):
        if len(rows) == 1:
            continue
        files[sequence] = f"/tmp/msa_{index}.csv"
        keyed = [(key, row[index]) for key, row in enumerate(paired) if row[index].strip("-")]
        with open(files[sequence], "w", newline="") as file:
            csv.writer(file).writerows(
                [("key", "sequence"), *keyed, *((-1, row.residues) for row in rows)]
            )
    return files


def describe(
    given: folding.Arguments, chains: list[folding.Chain], msas: folding.Msas
) -> dict[str, Any]:
    files = write_msas(msas)
    parts = [
        {"protein": {"id": chain.id, "sequence": chain.sequence, "msa": files[chain.sequence]}}
        for chain in chains
    ]
    ligands = [("smiles", smiles) for smiles in given.get("ligands", [])]
    ligands += [("ccd", code.upper()) for code in given.get("ligand_codes", [])]
    letters = (ascii_uppercase + ascii_uppercase.lower())[len(chains) :]
    parts += [
        {"ligand": {"id": letter, kind: text}}
        for letter, (kind, text) in zip(letters, ligands, strict=False)
    ]
    templates = [{"pdb": str(path)} for path in sorted(Path("/in/templates").glob("*.pdb"))]
    return {"version": 1, "sequences": parts, "templates": templates}


def keep_results(given: folding.Arguments) -> None:
    for index in range(len(list(PREDICTIONS.glob("job_model_*.cif")))):
        rank = index + 1
        shutil.copyfile(
            PREDICTIONS / f"job_model_{index}.cif", folding.model_file(given, rank, "cif")
        )
        shutil.copyfile(PREDICTIONS / f"confidence_job_model_{index}.json", f"scores_{rank}.json")
        shutil.copyfile(PREDICTIONS / f"pae_job_model_{index}.npz", f"pae_{rank}.npz")


def main() -> None:
    device, weights, *options = sys.argv[1:]
    given = folding.arguments()
    chains = folding.chains_of(given)
    msas = folding.read_msas(given, chains)
    folding.report_msas(given, chains, msas)
    # JSON is YAML, and keeps a SMILES string's own characters as they are.
    Path("/tmp/job.yaml").write_text(json.dumps(describe(given, chains, msas)))

    options += [
        f"--cache={link_cache(Path(weights))}",
        f"--accelerator={'gpu' if device == 'cuda' else 'cpu'}",
    ]
    command = ["boltz", "predict", "/tmp/job.yaml", "--out_dir=/tmp/results", *options]
    print(*command)
    status = subprocess.call(command)
    keep_results(given)
    sys.exit(status)


main()
