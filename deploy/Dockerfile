# From the repository's root, with BuildKit:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v0.1.0 -t tenure:v0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o bin/tenure ./cmd/tenure
RUN mkdir -p /empty/lib/tenure /empty/root && mkdir -m 1777 /empty/root/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/tenure /usr/local/bin/
COPY --from=build /empty/root/ /
# A new Docker volume takes its owner from the directory that it covers.
COPY --from=build --chown=65532:65532 /empty/lib/ /var/lib/
# A number, since the kubelet cannot tell that a name is not root.
USER 65532:65532
WORKDIR /var/lib/tenure
EXPOSE 7420 7421
ENTRYPOINT ["/usr/local/bin/tenure"]
# It listens on loopback, so that no port is open before someone has chosen how to guard it. Its log says how.
CMD ["serve"]
