ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/tidy-fasta /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install 'hmmer=3.3.2*' && ln -s ../lib/fumehood/tidy-fasta /usr/local/bin/
COPY hmmer/find-msa /usr/local/bin/
