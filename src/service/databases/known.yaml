# What `fumehood db fetch` downloads, from its makers. The last file of each is the large one.
# An archive is unpacked. `entry` is what is then added, if not the whole folder.

alphafold:
  description: AlphaFold2's parameters (DeepMind, CC BY 4.0), for colabfold and alphafold2.
  files: [https://storage.googleapis.com/alphafold/alphafold_params_2022-12-06.tar]
boltz:
  description: Boltz-2's weights (MIT).
  files:
    - https://huggingface.co/boltz-community/boltz-2/resolve/main/mols.tar
    - https://huggingface.co/boltz-community/boltz-2/resolve/main/boltz2_conf.ckpt
esmfold:
  description: ESMFold's weights (Meta, MIT).
  files:
    - https://huggingface.co/facebook/esmfold_v1/resolve/main/config.json
    - https://huggingface.co/facebook/esmfold_v1/resolve/main/pytorch_model.bin
pdb:
  description: The Protein Data Bank's structures (CC0), as Foldseek's makers clustered them.
  files: [https://foldseek.steineggerlab.workers.dev/pdb100.tar.gz]
pfam:
  description: Pfam's profiles of protein domains (CC0).
  files: [https://ftp.ebi.ac.uk/pub/databases/Pfam/current_release/Pfam-A.hmm.gz]
  entry: Pfam-A.hmm.gz
prostt5:
  description: ProstT5's weights (MIT), with which foldseek takes sequences as queries.
  files: [https://foldseek.steineggerlab.workers.dev/prostt5-f16-gguf.tar.gz]
swissprot:
  description: Swiss-Prot, UniProt's reviewed proteins (CC BY 4.0).
  files: [https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase/complete/uniprot_sprot.fasta.gz]
  entry: uniprot_sprot.fasta.gz
