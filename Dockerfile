FROM python:3.14-slim

ENV PIP_NO_CACHE_DIR=1 \
    HF_HOME=/home/app/huggingface \
    OPTIACOUSTIC_STORE=/data/store \
    OPTIACOUSTIC_EPHEMERAL_DISK=1 \
    MALLOC_ARENA_MAX=2

# A Space runs as user 1000. A named volume takes its owner from /data. There is no VOLUME line: an anonymous volume
# would pass for storage that lasts, and go with the container.
RUN useradd --create-home --uid 1000 app && install -d -o app -g app /data

WORKDIR /src
COPY constraints.txt ./
# PyPI's torch brings gigabytes of CUDA. The constraints pin the versions.
# hadolint ignore=DL3013
RUN pip install -c constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

COPY pyproject.toml README.md LICENSE ./
COPY synth synth
COPY optiacoustic optiacoustic
RUN pip install -c constraints.txt ".[postgres,surf]"

USER 1000
WORKDIR /home/app
# The default matcher's weights are in the package. These are the fast preset's; name more to use them offline.
ARG WEIGHTS=resnet18
# hadolint ignore=SC2086
RUN optiacoustic weights fetch $WEIGHTS

EXPOSE 7860
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7860/health')"]
CMD ["optiacoustic", "serve", "--host", "0.0.0.0", "--port", "7860"]
