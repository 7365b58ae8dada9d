ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM $BUILDER AS build
ARG PROFILE=release
COPY . /source
RUN cargo install --locked --profile "$PROFILE" --path /source --root /built --target-dir /target && rm -r /target

FROM $BASE
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates gpgv && rm -r /var/lib/apt/lists/*
COPY --from=build /built/bin/fumehood /usr/local/bin/
ENTRYPOINT ["fumehood"]
CMD ["serve"]
