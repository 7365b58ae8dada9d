# ColabFold's own image, 1.6.2-cuda12, for the MMseqs2 that its databases need.
ARG BASE=ghcr.io/sokrypton/colabfold@sha256:22f1243a8feca427b6942889d4dc3b549a3b75b23df9cf85c5f512a85e4f7f77
FROM $BASE
RUN rm -f /usr/bin/aria2c /usr/bin/curl /usr/bin/wget \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
