# Finishes a Debian base that fumehood unpacked from a mirror, where no registry can be reached.
# BASE holds the essential packages' files, and the packages themselves under /seed.
ARG BASE
FROM $BASE
ARG DEBIAN_MIRROR
RUN export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin \
 && touch /var/lib/dpkg/status \
 && ln -s mawk /usr/bin/awk \
 && printf '%s\n' 'path-exclude /usr/share/doc/*' 'path-include /usr/share/doc/*/copyright' \
      'path-exclude /usr/share/man/*/*' 'path-exclude /usr/share/locale/*' > /etc/dpkg/dpkg.cfg.d/slim \
 && dpkg --force-depends --force-unsafe-io --install /seed/base-passwd.deb \
 && dpkg --force-depends --force-unsafe-io --install /seed/base-files.deb \
 && dpkg --force-depends --force-unsafe-io --install /seed/dpkg.deb /seed/libc6.deb \
 && rm /usr/bin/awk \
 && dpkg --force-depends --force-unsafe-io --install /seed/mawk.deb \
 && dpkg --force-depends --force-unsafe-io --force-confold --skip-same-version --unpack /seed/*.deb \
 && dpkg --force-unsafe-io --force-confold --configure --pending \
 && rm -r /seed \
 && echo "deb $DEBIAN_MIRROR bookworm main" > /etc/apt/sources.list
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
