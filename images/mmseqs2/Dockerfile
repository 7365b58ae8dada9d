ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install base/tidy-fasta /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install 'mmseqs2=14-7e284*' && ln -s ../lib/fumehood/tidy-fasta /usr/local/bin/
