# From the repository's root:
#   docker buildx build -f docker/Dockerfile --platform linux/amd64,linux/arm64 \
#     --build-arg VERSION=0.6.0 -t registry.example.com/drone-runner-kube:0.6.0 --push .

# Go cross-compiles, so no platform needs an emulator.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
# go.mod may ask for a later patch release than the image has.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/drone-runner-kube \
    -ldflags "-s -w -X github.com/dronerunnerkube/drone-runner-kube/command.version=$VERSION" .

RUN mkdir -p /empty/tmp && chmod 1777 /empty/tmp

FROM scratch
ARG VERSION=dev
LABEL org.opencontainers.image.source=https://github.com/dronerunnerkube/drone-runner-kube \
      org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# Long logs wait in /tmp until they are uploaded.
COPY --from=build /empty/ /
COPY --from=build /out/drone-runner-kube /bin/
# A number, since the kubelet cannot hold a name against runAsNonRoot.
USER 65532:65532
ENV PATH=/bin
EXPOSE 3000
ENTRYPOINT ["/bin/drone-runner-kube"]
