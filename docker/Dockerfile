# From the project's folder:
#   docker build --file docker/Dockerfile --target cuda --tag sceneviews:cuda .
#   docker build --file docker/Dockerfile --target cpu --tag sceneviews:cpu .

FROM python:3.11-slim-bookworm AS base
RUN useradd --create-home --uid 1000 sceneviews \
    && install --directory --owner sceneviews --mode 1777 /data /cache /results
COPY pyproject.toml README.md LICENSE /opt/source/
COPY conf /opt/source/conf
COPY src /opt/source/src
COPY docker/install /opt/source/docker/install
# All that is written goes to a volume, so the image also runs under any --user.
ENV PATH=/opt/sceneviews/bin:$PATH \
    SCENEVIEWS_CACHE=/cache \
    HF_HOME=/cache/huggingface \
    MPLCONFIGDIR=/cache/matplotlib \
    USER=sceneviews
WORKDIR /results
ENTRYPOINT ["sceneviews"]

FROM base AS cpu
# The index of torch's CPU-only builds. Without it torch brings gigabytes of CUDA libraries, which go unused.
ARG TORCH_INDEX=""
RUN /opt/source/docker/install /opt/sceneviews "$TORCH_INDEX"
ENV CUDA_VISIBLE_DEVICES=""
VOLUME ["/data", "/cache", "/results"]
USER 1000
CMD ["--help"]

# torch's wheels hold the CUDA libraries, and the NVIDIA Container Toolkit mounts the driver.
FROM base AS cuda
RUN /opt/source/docker/install /opt/sceneviews
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
VOLUME ["/data", "/cache", "/results"]
USER 1000
CMD ["--help"]
