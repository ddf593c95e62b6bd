# The context is the tree that the packages are made of. Build with: make image
# The base needs only glibc 2.28: journalctl and the CA store are the host's, through /host.
# With libsystemd in the base, the journal is followed at less cost, and on hosts of any age.
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}

COPY usr/lib/nodeprobe /usr/lib/nodeprobe
COPY usr/share/doc/nodeprobe /usr/share/doc/nodeprobe
COPY usr/bin/nodeprobe /usr/bin/nodeprobe

# Never add io.cattle.agent, or build on Rancher's agent image, which has it: Rancher removes
# every container with that label once the node registers.
LABEL org.opencontainers.image.title="nodeprobe" \
      org.opencontainers.image.description="Says why a VM does not join its Rancher or Kubernetes cluster"

ENV NODEPROBE_HOST_ROOT=/host MALLOC_ARENA_MAX=2
HEALTHCHECK --interval=60s --timeout=20s --start-period=30s CMD ["nodeprobe", "status", "--health"]
ENTRYPOINT ["nodeprobe"]
CMD ["run"]
