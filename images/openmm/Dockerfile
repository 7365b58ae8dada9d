ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/install-python authorities.pem /usr/local/lib/fumehood/
COPY openmm/requirements.txt /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install-python requirements.txt
COPY openmm/run_openmm.py /usr/local/lib/fumehood/
ENV PATH=/opt/python/bin:$PATH PYTHONPATH=/usr/local/lib/fumehood PYTHONUNBUFFERED=1
