ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/tidy-fasta /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install 'ncbi-blast+=2.12.0*' && ln -s ../lib/fumehood/tidy-fasta /usr/local/bin/
