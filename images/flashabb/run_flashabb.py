"""Folds an antibody's Fv with FlashABB. The model is loaded before the job is read."""

import json
import sys
from pathlib import Path

import folding
import torch
from flash_abb import pretrained


def fold(model: pretrained, heavy: str, light: str) -> str:
    with torch.no_grad():
        model([f"{heavy}|{light}"]).to_pdbs(["fv"], pdb_dir="/tmp")
    return Path("/tmp/fv.pdb").read_text()


def main() -> None:
    model = pretrained(device=sys.argv[1])
    # The first fold imports and sets up much that the next doesn't.
    fold(model, "EVQLVESGG", "DIQMTQSPS")
    given = json.loads(sys.stdin.readline())
    print("Folding")
    chains = {chain.role: chain.sequence for chain in folding.chains_of(given)}
    atoms = fold(model, chains["heavy"], chains["light"])
    folding.model_file(given, 1, "pdb").write_text(folding.pdb_title("FlashABB") + atoms)
    folding.report_no_msa()


main()
folding.leave()
