# PyPI's torch brings its own CUDA libraries, so one image serves CPUs and GPUs.
FROM python:3.12-slim

# For an older GPU or driver: --build-arg TORCH="torch torchvision --index-url URL"
ARG TORCH="torch torchvision"
RUN pip install --no-cache-dir $TORCH

COPY . /src
RUN pip install --no-cache-dir /src \
    && useradd --create-home hpo \
    && install -d -o hpo /data /runs /home/hpo/.cache

USER hpo
WORKDIR /home/hpo
ENV HPO_DATA=/data HPO_RUNS=/runs
ENTRYPOINT ["hpo"]
