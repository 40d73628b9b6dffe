FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION BINARY=/image/usr/bin/pgcdc \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 1777 /image/tmp \
    && install -d /image/etc/pgcdc /cache

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /cache /var/cache/pgcdc
ENV XDG_CACHE_HOME=/var/cache
VOLUME /var/cache/pgcdc
USER 65532:65532
# A pgcdc.yaml that is mounted here is read by every command.
WORKDIR /etc/pgcdc
EXPOSE 9480
ENTRYPOINT ["/usr/bin/pgcdc"]
CMD ["run"]
