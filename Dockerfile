# Targets: gpu (the default) and cpu serve, with no PyTorch; train also trains and exports.
ARG PYTHON_VERSION=3.11.13

FROM python:${PYTHON_VERSION}-slim-bookworm AS wheel
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY api api
COPY core core
COPY export export
COPY serving serving
COPY training training
RUN PIP_CONSTRAINT=constraints.txt python -m pip wheel --no-cache-dir --no-deps --wheel-dir dist .

FROM python:${PYTHON_VERSION}-slim-bookworm AS base
WORKDIR /opt/linkwell
COPY constraints.txt ./
COPY --from=wheel /src/dist dist
RUN python -m venv venv
# GKE mounts the NVIDIA driver under /usr/local/nvidia, and puts it on no path.
ENV PATH=/opt/linkwell/venv/bin:${PATH}:/usr/local/nvidia/bin
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Each target runs linkwell doctor, which compiles the inner loops. They are compiled for this kind
# of processor, not for the builder's own, so that other hosts reuse them. On ARM, give "generic".
ARG NUMBA_CPU_NAME=x86-64-v3
ENV NUMBA_CPU_NAME=${NUMBA_CPU_NAME} NUMBA_CPU_FEATURES=""
ENTRYPOINT ["linkwell"]

FROM base AS train
RUN pip install --no-cache-dir --constraint constraints.txt "$(echo dist/*.whl)[cpu,train,dask,postgres]" \
    && linkwell doctor --device cpu
# PyTorch and Matplotlib want a user's name, and a home that they can write to.
ENV HOME=/tmp USER=linkwell
USER 10001:10001
WORKDIR /work
CMD ["--help"]

# With this host, the server starts only when given tokens, a client CA, or
# LINKWELL_ALLOW_UNAUTHENTICATED=1.
FROM base AS server
ENV LINKWELL_HOST=0.0.0.0 LINKWELL_HEALTH_PORT=50052
EXPOSE 50051 50052
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m CMD ["linkwell", "health"]
CMD ["serve", "/models"]

FROM server AS cpu
RUN pip install --no-cache-dir --constraint constraints.txt "$(echo dist/*.whl)[cpu,postgres]" \
    && linkwell doctor --device cpu
USER 10001:10001

# pip brings CUDA and cuDNN, and the NVIDIA container runtime brings the driver.
FROM server AS gpu
RUN pip install --no-cache-dir --constraint constraints.txt "$(echo dist/*.whl)[gpu,postgres]" \
    && linkwell doctor --device cpu
ENV LINKWELL_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
