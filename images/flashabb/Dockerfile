# nvidia/cuda:12.6.3-runtime-ubuntu24.04
ARG BASE=nvidia/cuda@sha256:92906d87596d638d35015c6353053121bd299d25943b875763321653884ba924
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/install-python authorities.pem /usr/local/lib/fumehood/
COPY base/torch-cuda.txt /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install-python torch-cuda.txt
COPY flashabb/requirements.txt /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install-python requirements.txt
COPY base/folding.py flashabb/run_flashabb.py /usr/local/lib/fumehood/
ENV PATH=/opt/python/bin:$PATH PYTHONPATH=/usr/local/lib/fumehood PYTHONUNBUFFERED=1 CUDA_VERSION=12.8
