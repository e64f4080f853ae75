# An image for every node of a cluster. For GPU nodes: docker build --build-arg GPU=1 .
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP; `ray up` needs ssh, rsync and ps; KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

ARG GPU=
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src ${GPU:+"tensorflow[and-cuda]"} \
    && rm -rf /src

ENV RAY_USAGE_STATS_ENABLED=0
RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
CMD ["stocktune", "--help"]
