ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
COPY base/install /usr/local/lib/fumehood/
RUN /usr/local/lib/fumehood/install 'tm-align=20190822*'
COPY tmalign/align-all /usr/local/bin/
