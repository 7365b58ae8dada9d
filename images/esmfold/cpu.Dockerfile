ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/install-python authorities.pem /usr/local/lib/fumehood/
COPY base/torch-cpu.txt /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install-python torch-cpu.txt
COPY esmfold/requirements.txt /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install-python requirements.txt
COPY base/folding.py esmfold/run_esmfold.py /usr/local/lib/fumehood/
ENV PATH=/opt/python/bin:$PATH PYTHONPATH=/usr/local/lib/fumehood PYTHONUNBUFFERED=1 FUMEHOOD_CPU_ONLY=1
