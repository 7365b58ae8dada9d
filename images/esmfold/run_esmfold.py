"""Folds with ESMFold, through transformers. The model is loaded before the job is read."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import folding
import numpy
import torch
from transformers import EsmForProteinFolding
from transformers.models.esm.openfold_utils import atom14_to_atom37, compute_tm, residue_constants

# The model knows only single chains. Its makers join several by glycines, and a jump in position.
LINKER = "G" * 25
JUMP = 512
# Without chunks, attention over a long chain takes more memory than any card has.
CHUNK_SIZES = [(1200, 16), (500, 64)]


def load(device: str, weights: str) -> Any:
    model = EsmForProteinFolding.from_pretrained(weights, local_files_only=True).eval()
    if device == "cuda":
        model.esm = model.esm.half()
    return model.to(device)


def fold(model: Any, chains: list[folding.Chain], recycles: int) -> tuple[Any, list[int]]:
    """Returns the model's output, and the places in it that are not linkers."""
    sequence, positions, kept = "", list[int](), list[int]()
    for number, chain in enumerate(chains):
        part = (LINKER if number else "") + chain.sequence
        end = len(sequence) + len(part)
        positions += range(len(sequence) + number * JUMP, end + number * JUMP)
        kept += range(end - len(chain.sequence), end)
        sequence += part
    model.trunk.set_chunk_size(
        next((size for least, size in CHUNK_SIZES if len(sequence) > least), None)
    )
    kinds = [residue_constants.restype_order_with_x[letter] for letter in sequence]
    tokens, places = (torch.tensor([row], device=model.device) for row in (kinds, positions))
    return model(tokens, position_ids=places, num_recycles=recycles), kept


def atom_lines(output: Any, kept: list[int], chains: list[folding.Chain]) -> Iterator[str]:
    coordinates = atom14_to_atom37(output["positions"][-1], output)[0, kept].tolist()
    exists, plddt = (output[key][0, kept].tolist() for key in ("atom37_atom_exists", "plddt"))
    residues = zip(coordinates, exists, plddt, strict=True)
    serial = 0
    for chain in chains:
        for number, letter in enumerate(chain.sequence, 1):
            residue = residue_constants.restype_1to3.get(letter, "UNK")
            for name, (x, y, z), is_there, confidence in zip(
                residue_constants.atom_types, *next(residues), strict=True
            ):
                if is_there:
                    serial += 1
                    yield (
                        f"ATOM  {serial:5}  {name:3} {residue} {chain.id}{number:4}    "
                        f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00{100 * confidence:6.2f}{name[0]:>12}\n"
                    )
        yield "TER\n"
    yield "END\n"


def main() -> None:
    torch.set_grad_enabled(False)
    print("Loading the model")
    model = load(device=sys.argv[1], weights=sys.argv[2])
    given = json.loads(sys.stdin.readline())
    chains, recycles = folding.chains_of(given), given.get("num_recycles", 3)
    passes = iter(range(1, recycles + 2))
    model.trunk.blocks[0].register_forward_pre_hook(
        lambda *_: print(f"Pass {next(passes)} of {recycles + 1}")
    )
    output, kept = fold(model, chains, recycles)

    atoms = "".join(atom_lines(output, kept, chains))
    folding.model_file(given, 1, "pdb").write_text(folding.pdb_title("ESMFold") + atoms)
    # The model gives an unknown residue no atoms, so it gets no scores either.
    kept = [place for place in kept if output["atom37_atom_exists"][0, place].any()]
    logits = output["ptm_logits"][0, kept][:, kept]
    numpy.savez_compressed(
        "confidence.npz",
        pae=output["predicted_aligned_error"][0, kept][:, kept].float().cpu().numpy(),
        ptm=float(compute_tm(logits, max_bin=31, no_bins=model.distogram_bins)),
    )
    folding.report_no_msa()


main()
folding.leave()
