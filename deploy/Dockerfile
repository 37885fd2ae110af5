# From the checkout's root: docker build --file deploy/Dockerfile --tag stream-cls:0.2.0 .

# Numba compiles for the CPU at hand, and any other CPU would compile again. So name one that all share.
FROM python:3.11-slim-bookworm AS base-amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM python:3.11-slim-bookworm AS base-arm64
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

# hadolint ignore=DL3006
FROM base-$TARGETARCH AS build
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md tools/requirements.txt ./
COPY stream_cls stream_cls
RUN python -m venv /opt/stream-cls \
    && /opt/stream-cls/bin/pip install --no-cache-dir --constraint requirements.txt ".[librdkafka${EXTRAS:+,$EXTRAS}]" \
    && NUMBA_CACHE_DIR=/opt/stream-cls/kernels /opt/stream-cls/bin/stream-cls compile

# hadolint ignore=DL3006
FROM base-$TARGETARCH
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/stream-cls stream-cls \
    && install --directory --owner 10001 --group 10001 /var/lib/stream-cls
COPY --from=build /opt/stream-cls /opt/stream-cls
COPY --chmod=755 deploy/entrypoint /opt/stream-cls/bin/entrypoint
ENV PATH=/opt/stream-cls/bin:$PATH NUMBA_CACHE_DIR=/tmp/kernels HF_HOME=/tmp/huggingface
USER 10001:10001
WORKDIR /var/lib/stream-cls
EXPOSE 9640
ENTRYPOINT ["entrypoint"]
CMD ["--help"]
