"""Minimises a prediction's energy with its heavy atoms restrained, as AlphaFold does.

Only the protein's coordinates change. Confidence values and ligands stay as they were.
"""

import io
import json
from pathlib import Path
from typing import Any

import gemmi
import openmm
from openmm import app, unit
from pdbfixer import PDBFixer

STIFFNESS = 10 * unit.kilocalories_per_mole / unit.angstrom**2
MOST_STEPS = 2000


def with_hydrogens(structure: gemmi.Structure) -> PDBFixer:
    protein = structure.clone()
    protein.remove_ligands_and_waters()
    protein.remove_empty_chains()
    fixer = PDBFixer(pdbfile=io.StringIO(protein.make_minimal_pdb()))
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    fixer.addMissingAtoms(seed=0)
    fixer.addMissingHydrogens()
    return fixer


def restrained(fixer: PDBFixer) -> openmm.Context:
    system = app.ForceField("amber99sb.xml").createSystem(fixer.topology)
    restraint = openmm.CustomExternalForce("0.5 * k * ((x - x0)^2 + (y - y0)^2 + (z - z0)^2)")
    restraint.addGlobalParameter("k", STIFFNESS)
    for name in ["x0", "y0", "z0"]:
        restraint.addPerParticleParameter(name)
    for atom in fixer.topology.atoms():
        if atom.element != app.element.hydrogen:
            restraint.addParticle(atom.index, fixer.positions[atom.index])
    system.addForce(restraint)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001))
    context.setPositions(fixer.positions)
    return context


def energy(context: openmm.Context) -> int:
    return int(
        context.getState(getEnergy=True)
        .getPotentialEnergy()
        .value_in_unit(unit.kilojoules_per_mole)
    )


def move_atoms(structure: gemmi.Structure, topology: app.Topology, positions: Any) -> None:
    moved = {
        (atom.residue.chain.id, int(atom.residue.id), atom.name): positions[atom.index]
        for atom in topology.atoms()
    }
    for site in structure[0].all():
        if position := moved.get((site.chain.name, site.residue.seqid.num, site.atom.name)):
            site.atom.pos = gemmi.Position(*position)


def main() -> None:
    source = next(Path("/in/steps/main").glob("*_rank1.*"))
    structure = gemmi.read_structure(str(source))
    structure.setup_entities()
    print("Adding hydrogens")
    fixer = with_hydrogens(structure)
    context = restrained(fixer)
    before = energy(context)
    print("Minimising")
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=MOST_STEPS)
    positions = context.getState(getPositions=True).getPositions().value_in_unit(unit.angstrom)
    move_atoms(structure, fixer.topology, positions)

    relaxed = f"relaxed_{source.name}"
    if source.suffix == ".pdb":
        structure.write_pdb(relaxed)
    else:
        structure.info["_struct.title"] = "Relaxed prediction"
        structure.make_mmcif_document().write_file(relaxed)
    after = energy(context)
    report: dict[str, Any] = {"energy_before_kj_per_mol": before, "energy_after_kj_per_mol": after}
    if after > 0:
        report["note"] = "Its energy is still positive, so clashes or strained bonds remain."
    Path("relaxation.json").write_text(json.dumps(report))


main()
