# Its makers' image, less what a job has no use for.
ARG BASE=ghcr.io/steineggerlab/foldseek:10-941cd33
FROM $BASE
RUN ln -s entrypoint /usr/local/bin/foldseek \
 && rm -f /usr/bin/aria2c /usr/bin/curl /usr/bin/wget \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
