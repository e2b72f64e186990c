# From the repository's root: docker build -f deploy/Dockerfile --target TARGET -t IMAGE .
#   acinar        the `acinar` command (the default)
#   triton-cpu    Triton from NVIDIA's wheel, serving INT8
#   triton-gpu    NVIDIA's Triton container, serving FP16
#   plan-builder  that container with Acinar and TensorRT's Python package, for `acinar export --tensorrt`
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.12-py3

FROM python:3.11-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM python:3.11-slim-bookworm AS base
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir /wheel/*.whl \
    && useradd --create-home --uid 10001 acinar \
    && install -d -o acinar /data /opt/triton
USER 10001
WORKDIR /data
ENTRYPOINT ["acinar"]

FROM base AS triton-cpu
ENV ACINAR_TRITON_HOME=/opt/triton
RUN PIP_NO_CACHE_DIR=1 acinar triton install
EXPOSE 8001 8002
# Whoever runs the image chooses --host, and with it TLS or --plaintext.
ENTRYPOINT ["acinar", "triton", "serve", "--port=8001", "--metrics-port=8002"]

FROM base AS exported
RUN acinar export --out /data/model

FROM ${TRITON_IMAGE} AS triton-gpu
COPY --from=exported /data/model/triton/gpu /models
USER 10001
EXPOSE 8001 8002
ENTRYPOINT ["tritonserver", "--model-repository=/models", "--disable-auto-complete-config", "--allow-http=false", \
    "--grpc-address=127.0.0.1", "--grpc-port=8001", "--metrics-address=127.0.0.1", "--metrics-port=8002"]

FROM ${TRITON_IMAGE} AS plan-builder
# A plan loads only in the TensorRT version that built it, so give the one in that container's release notes.
ARG TENSORRT_VERSION
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir --target /opt/acinar /wheel/*.whl "tensorrt==${TENSORRT_VERSION:?}" "cuda-bindings==13.*"
ENV PYTHONPATH=/opt/acinar
USER 10001
ENTRYPOINT ["python3", "-m", "acinar", "export", "--tensorrt"]

FROM base AS acinar
CMD ["--help"]
